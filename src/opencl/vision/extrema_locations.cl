// Lists the pixels that equal the extremes. A work-item has one span of the pixels, for one extreme
// of one channel. The first pass counts, and the last lists after what the earlier spans have.
#include "opencl/vision/image.clh"

kernel void extrema_locations(const LocationsParameters p, OUT(output), IN_OUT(counts), IN(input),
                              IN(extrema)) {
  OPEN(long, output);
  OPEN(int, counts);
  OPEN(const uchar, input);
  OPEN(const float, extrema);
  const int id = get_global_id(0);
  const int channels = p.input.channels.value;
  int which = id;
  const int span = take(&which, p.spans);
  const int channel = take(&which, p.input.channels);
  if (which > 1) return;
  global long* entries = output + which * (1 + p.most) * 2 * channels + channel;

  int count = 0;
  const bool is_last_span = span == p.spans.value - 1;
  if (p.is_last_pass) {
    if (counts[id] == 0 && !is_last_span) return;
    for (int earlier = id - span; earlier < id; ++earlier) count += counts[earlier];
  }
  const float extreme = extrema[3 * which * channels + channel];
  const int first = span * p.span;
  const int end = first + min(p.span, p.input.height * p.input.width.value - first);
  for (int place = first; place < end; ++place) {
    int y = place;
    const int x = take(&y, p.input.width);
    const float value = pixel_at(&p.input, input, y, x, channel);
    if (value != extreme && !isnan(value)) continue;
    if (++count > p.most || !p.is_last_pass) continue;
    entries[2 * count * channels] = x;
    entries[(2 * count + 1) * channels] = y;
  }

  if (!p.is_last_pass) {
    counts[id] = count;
    for (int i = span; i < 2 * p.most; i += p.spans.value) entries[(2 + i) * channels] = -1;
  } else if (is_last_span) {
    entries[0] = count;
    entries[channels] = min(count, p.most);
  }
}
