// The moments and extrema of each channel. In the first pass a work-group sums up one part of a
// channel's pixels, and in the last it joins the summaries of the parts.
#include "opencl/vision/image.clh"

INLINE bool beats(float a, float b, bool is_max) {
  return isnan(a) ? !isnan(b) : is_max ? a > b : a < b;
}

/// The moments are joined by the formula of Chan, Golub and LeVeque.
INLINE Summary joined(Summary a, Summary b) {
  if (a.count == 0) return b;
  if (b.count == 0) return a;
  const float gap = (b.mean - a.mean) + (b.mean_rest - a.mean_rest);
  const float share = divide(b.count, a.count + b.count);
  const float step = gap * share + a.mean_rest;
  const float mean = a.mean + step;
  a.mean_rest = step - (mean - a.mean);
  a.mean = mean;
  a.squared_deviations += b.squared_deviations + gap * gap * share * a.count;
  a.count += b.count;
  UNROLLED for (int i = 0; i < 2; ++i) {
    const bool wins = b.places[i] < a.places[i] ? !beats(a.extremes[i], b.extremes[i], i)
                                                : beats(b.extremes[i], a.extremes[i], i);
    if (wins) {
      a.extremes[i] = b.extremes[i];
      a.places[i] = b.places[i];
    }
  }
  return a;
}

INLINE void report(const StatisticsParameters* p, Summary all, global float* results) {
  const int channels = p->input.channels.value;
  if (!p->wants_extrema) {
    const bool is_finite = isfinite(all.extremes[0]) && isfinite(all.extremes[1]);
    results[0] = is_finite ? all.mean : NAN;
    results[channels] = is_finite ? square_root(divide(all.squared_deviations, all.count)) : NAN;
    return;
  }
  UNROLLED for (int i = 0; i < 2; ++i) {
    int place = all.places[i];
    results[3 * i * channels] = all.extremes[i];
    results[(3 * i + 1) * channels] = take(&place, p->input.width);
    results[(3 * i + 2) * channels] = place;
  }
}

kernel void statistics(const StatisticsParameters p, OUT(output), IN(input), IN(parts)) {
  OPEN(uchar, output);
  OPEN(const uchar, input);
  OPEN(const Summary, parts);
  local Summary shared[max_group_size];
  const int id = get_local_id(0);
  const int size = get_local_size(0);
  const int channel = get_group_id(0) % p.input.channels.value;
  const int part = get_group_id(0) / p.input.channels.value;

  Summary mine = {0};
  if (p.is_last_pass) {
    for (int i = id; i < p.parts; i += size) mine = joined(mine, parts[channel * p.parts + i]);
  } else {
    const int pixels = p.input.height * p.input.width.value;
    for (int place = part * size + id; place < pixels; place += p.parts * size) {
      int y = place;
      const int x = take(&y, p.input.width);
      const float value = pixel_at(&p.input, input, y, x, channel);
      mine = joined(mine, (Summary){1, value, 0, 0, {value, value}, {place, place}});
    }
  }
  shared[id] = mine;
  for (int left = size / 2; left > 0; left /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (id < left) shared[id] = joined(shared[id], shared[id + left]);
  }
  if (id > 0) return;
  if (p.is_last_pass) {
    report(&p, shared[0], (global float*)output + channel);
  } else {
    ((global Summary*)output)[channel * p.parts + part] = shared[0];
  }
}
