// Max and average pooling of bytes. A work-item takes four channels of one pixel.
#include "opencl/quantized/quantized.clh"

kernel void quantized_pool(const QuantizedPoolParameters p, IN(input), OUT(output)) {
  OPEN(const uchar, input);
  OPEN(uchar, output);
  int image = get_global_id(0);
  const int channel = 4 * take(&image, p.words);
  const int x = take(&image, p.x.outputs);
  const int y = take(&image, p.y.outputs);
  if (image >= p.images) return;

  const Channels from = channels_from(channel, p.channels, input, p.input);
  int4 results = p.is_average ? 0 : CHAR_MIN - p.bytes.zero;
  int count = 0;
  for (int i = 0; i < p.y.taps; ++i) {
    const int row = p.y.first + y * p.y.stride + i * p.y.dilation;
    for (int j = 0; j < p.x.taps; ++j) {
      const int column = p.x.first + x * p.x.stride + j * p.x.dilation;
      count += is_within(row - p.y.first_counted, p.y.counted) &&
               is_within(column - p.x.first_counted, p.x.counted);
      if (!is_within(row, p.y.size) || !is_within(column, p.x.size)) continue;
      const int at = offset_of(p.input, image, channel, row, column);
      const int4 values = load_centred(input + at, from, p.bytes);
      results = p.is_average ? results + values : max(results, values);
    }
  }

  const float factor = p.is_average ? divide(p.factor, max(count, 1)) : p.factor;
  store_channels(elements_of(convert_float4(results) * factor, p.store), output,
                 offset_of(p.output, image, channel, y, x),
                 channels_from(channel, p.channels, output, p.output), p.store.type);
}
