// Max and average pooling of bytes. A work-item takes four channels of one pixel.
#include "opencl/quantized/quantized.clh"

/// The taps of that output's window that an average counts.
INLINE int counted_taps(const QuantizedPoolAxis axis, int output) {
  int count = 0;
  for (int i = 0; i < axis.taps; ++i) {
    const int place = axis.first + output * axis.stride + i * axis.dilation;
    count += is_within(place - axis.first_counted, axis.counted);
  }
  return count;
}

/// The sums or the maxima of the centred bytes in the window that begins at `corner`.
INLINE int4 fold_window(const QuantizedPoolParameters* p, global const uchar* image, Point corner,
                        Channels channels, bool is_average) {
  const uint neutral = is_average ? pad_word(p->bytes) : 0x80808080 ^ p->bytes.flip;
  int4 results = is_average ? 0 : INT_MIN;
  // Three columns at a time, to keep more loads in flight.
  enum { at_once = 3 };
  ROLLED for (int i = 0; i < p->y.taps; ++i) {
    const int row = corner.y + i * p->y.dilation;
    if (!is_within(row, p->y.size)) continue;
    ROLLED for (int first = 0; first < p->x.taps; first += at_once) {
      uint words[at_once];
      UNROLLED for (int j = 0; j < at_once; ++j) {
        const uint column = corner.x + (uint)(first + j) * p->x.dilation;
        const int at = offset_of(p->input, 0, 0, row, column);
        const bool exists = first + j < p->x.taps & is_within(column, p->x.size);
        words[j] = exists ? load_word(image + at, channels) : neutral;
      }
      UNROLLED for (int j = 0; j < at_once; ++j) {
        // An int is ranked by its top byte first.
        const int4 ranks = as_int4((uint4)(words[j] ^ p->bytes.flip) << (uint4)(24, 16, 8, 0));
        results = is_average ? results + centred_bytes(words[j], p->bytes) : max(results, ranks);
      }
    }
  }
  return is_average ? results : (results >> 24) - p->bytes.zero;
}

kernel void quantized_pool(const QuantizedPoolParameters p, IN(input), OUT(output)) {
  OPEN(const uchar, input);
  OPEN(uchar, output);
  int image = get_global_id(0);
  const int channel = 4 * take(&image, p.words);
  const int x = take(&image, p.x.outputs);
  const int y = take(&image, p.y.outputs);
  if (image >= p.images) return;

  global const uchar* first = input + (int)offset_of(p.input, image, channel, 0, 0);
  const Point corner = {p.y.first + y * p.y.stride, p.x.first + x * p.x.stride};
  const Channels from = channels_from(channel, p.channels, input, p.input);
  // The common case gets a loop with no choices in it.
  const int4 results = from.is_word && !p.is_average
                           ? fold_window(&p, first, corner, (Channels){4, 1, true}, false)
                           : fold_window(&p, first, corner, from, p.is_average);
  const float factor = p.is_average
                           ? divide(p.factor, max(counted_taps(p.y, y) * counted_taps(p.x, x), 1))
                           : p.factor;
  store_channels(elements_of(convert_float4(results) * factor, p.store), output,
                 offset_of(p.output, image, channel, y, x),
                 channels_from(channel, p.channels, output, p.output), p.store.type);
}
