// Depthwise convolution of bytes, with any window. A work-item takes four channels of a few pixels.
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
  const int left = conv->images * part.height.value * part.width.value - per_item * index;
  if (left <= 0) return;
  Pixel pixels[per_item];
  UNROLLED for (int i = 0; i < per_item; ++i) {
    set_pixel(&pixels[i], pixel_at(conv, &part, per_item * index + min(i, left - 1)));
  }

  const int channel = 4 * word;
  const Channels from = channels_from(channel, p.channels, input, conv->input);
  const uint pad = pad_word(product->input);
  uint4 sums[per_item] = {(uint4)0, (uint4)0, (uint4)0, (uint4)0};
  uint4 weight_sums = 0;
  for (int tap = 0; tap < part.depth; ++tap) {
    uint words[per_item];
    int at;
    if (from.is_word) {
      UNROLLED for (int i = 0; i < per_item; ++i) {
        const bool exists = find_tap(conv, &part, pixels[i], tap, channel, &at);
        words[i] = exists ? *(global const uint*)(input + at) : pad;
      }
    } else {
      UNROLLED for (int i = 0; i < per_item; ++i) {
        const bool exists = find_tap(conv, &part, pixels[i], tap, channel, &at);
        words[i] = exists ? load_word(input + at, from) : pad;
      }
    }
    const int4 factors = convert_int4(weights[(part.first_depth + tap) * p.words.value + word]) -
                         product->weight_zero;
    weight_sums += as_uint4(factors);
    UNROLLED for (int i = 0; i < per_item; ++i) {
      sums[i] += as_uint4(convert_int4(as_char4(words[i] ^ product->input.flip)) * factors);
    }
  }

  const Channels to = channels_from(channel, p.channels, output, conv->output);
  Scaling scaling = scaling_of(product, bias, scales, channel, to.count);
  scaling.bias -= (uint)product->input.zero * weight_sums;
  UNROLLED for (int i = 0; i < per_item; ++i) {
    if (i >= left) break;
    store_channels(elements_of_sums(sums[i], scaling, product->store), output,
                   pixels[i].target + channel * to.stride, to, product->store.type);
  }
}
