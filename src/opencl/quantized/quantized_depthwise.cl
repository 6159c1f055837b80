// Depthwise convolution of bytes, with any window. A work-item takes four channels of one pixel.
// The weights are packed as [part][tap][channel], with room for whole words.
#include "opencl/quantized/quantized.clh"

kernel void quantized_depthwise(const QuantizedDepthwiseParameters p, IN(input), IN(weights),
                                OUT(output), IN(bias), IN(scales), IN(parts)) {
  OPEN(const uchar, input);
  OPEN(const char4, weights);
  OPEN(uchar, output);
  OPEN(const uint, bias);
  OPEN(const float, scales);
  OPEN(const Part, parts);
  const Product* product = &p.product;
  const Convolution* conv = &product->conv;

  int index = get_global_id(0);
  const int word = take(&index, p.words);
  const int part_index = take(&index, conv->parts);
  const Part part = conv->parts.value > 1 ? parts[part_index] : conv->only_part;
  const Pixel pixel = pixel_at(conv, &part, index);
  if (pixel.image >= conv->images) return;

  const int channel = 4 * word;
  const Channels from = channels_from(channel, p.channels, input, conv->input);
  uint4 sums = 0;
  for (int tap = 0; tap < part.depth; ++tap) {
    int at;
    if (!find_tap(conv, &part, pixel, tap, channel, &at)) continue;
    const int4 factors = convert_int4(weights[(part.first_depth + tap) * p.words.value + word]);
    sums +=
        as_uint4(load_centred(input + at, from, product->input) * (factors - product->weight_zero));
  }

  const Channels to = channels_from(channel, p.channels, output, conv->output);
  const Scaling scaling = scaling_of(product, bias, scales, channel, to.count);
  store_channels(elements_of_sums(sums, scaling, product->store), output,
                 pixel.target + channel * to.stride, to, product->store.type);
}
