// Max and average pooling. A work-item takes one pixel, and per_item channels: a vector, or else
// some that lie evenly apart.
#include "opencl/kernels/activation.clh"
#include "opencl/reduce/reduce_parameters.h"

/// The taps of a window that lie before the place that is `distance` from its first.
INLINE int taps_before(PoolAxis axis, int distance) {
  return min(quotient(max(distance, 0) + axis.dilation.value - 1, axis.dilation), axis.taps);
}

/// The taps [x, y) of a window that begins at `first` whose places lie in [low, high).
INLINE int2 taps_within(PoolAxis axis, int first, int low, int high) {
  return (int2)(taps_before(axis, low - first), taps_before(axis, high - first));
}

/// What an average divides by.
INLINE int tap_count(PoolAxis axis, int first, bool counts_pads) {
  const int2 taps = counts_pads
                        ? taps_within(axis, first, -axis.pad_before, axis.input + axis.pad_after)
                        : taps_within(axis, first, 0, axis.input);
  return taps.y - taps.x;
}

kernel void pool(const PoolParameters p, IN(input), OUT(output) OVERFLOW_FLAG) {
  OPEN_FLOATS(input, 0);
  OPEN_FLOATS(output, 1);
  int image = get_global_id(0);
  if (image >= p.count) return;
  const int first_channel = take(&image, p.channel_items);
  const int x = take(&image, p.x.output);
  const int y = take(&image, p.y.output);
  const int top = y * p.y.stride - p.y.pad_before;
  const int left = x * p.x.stride - p.x.pad_before;
  const int2 rows = taps_within(p.y, top, 0, p.y.input);
  const int2 columns = taps_within(p.x, left, 0, p.x.input);

  const float neutral = p.is_average ? 0 : -INFINITY;
  const bool takes_quad = p.has_quads && begins_vector(input, 4) && begins_vector(output, 4);
  int channels[per_item];
  float results[per_item];
  UNROLLED for (int i = 0; i < per_item; ++i) {
    channels[i] = first_channel + i * p.channel_items.value;
    results[i] = neutral;
  }
  // Three columns at a time, to keep more loads in flight. One that does not exist is neutral.
  enum { at_once = 3 };
  ROLLED for (int row = rows.x; row < rows.y; ++row) {
    ROLLED for (int column = columns.x; column < columns.y; column += at_once) {
      float values[at_once][per_item];
      const uint pixel = offset_of(p.input, image, 0, top + row * p.y.dilation.value,
                                   left + column * p.x.dilation.value);
      const uint step = (uint)p.x.dilation.value * p.input.pixel;
      if (takes_quad) {
        UNROLLED for (int j = 0; j < at_once; ++j) {
          spread(load_quad_if(column + j < columns.y, input, pixel + j * step + 4 * first_channel),
                 values[j]);
        }
      } else {
        UNROLLED for (int j = 0; j < at_once; ++j) {
          UNROLLED for (int i = 0; i < per_item; ++i) {
            const int offset =
                pixel + j * step + min(channels[i], p.channels - 1) * p.input.channel;
            values[j][i] = load_if(column + j < columns.y, input, offset);
          }
        }
      }
      UNROLLED for (int j = 0; j < at_once; ++j) {
        UNROLLED for (int i = 0; i < per_item; ++i) {
          const float value = column + j < columns.y ? values[j][i] : neutral;
          results[i] = p.is_average ? results[i] + value : greater(results[i], value);
        }
      }
    }
  }

  if (p.is_average) {
    const float count =
        (float)tap_count(p.y, top, p.counts_pads) * tap_count(p.x, left, p.counts_pads);
    UNROLLED for (int i = 0; i < per_item; ++i) results[i] = divide(results[i], count);
  }
  if (takes_quad) {
    store_quad(output, offset_of(p.output, image, 4 * first_channel, y, x), quad_from(results));
    return;
  }
  UNROLLED for (int i = 0; i < per_item; ++i) {
    if (channels[i] >= p.channels) break;
    store(output, offset_of(p.output, image, channels[i], y, x), results[i]);
  }
}
