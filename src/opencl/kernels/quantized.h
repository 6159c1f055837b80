// What the kernels of quantised arithmetic share. Most take four channels at a time, as one word.
#ifndef TILEWISE_QUANTIZED_H
#define TILEWISE_QUANTIZED_H

#include "arithmetic.h"
#include "elements.h"
#include "quantized_parameters.h"

/// The bits of the elements that so many steps become.
INLINE int4 elements_of(float4 steps, Store store) {
  if (store.type.kind == kind_float) {
    steps = steps < store.low ? store.low : steps;
    return as_int4(steps > store.high ? store.high : steps);
  }
  return convert_int4_rte(fmax(fmin(steps, store.high), store.low)) + store.zero;
}

/// How many channels of a tensor of bytes can move as one aligned vector: 16, 4 or 1.
INLINE int vector_width(global const uchar* tensor, Strides strides, int channels) {
  const uint bits = (uint)(size_t)tensor | channels | strides.image | strides.row | strides.pixel;
  return strides.channel != 1 || bits % 4 != 0 ? 1 : bits % 16 != 0 ? 4 : 16;
}

/// Up to four neighbouring channels of an image.
typedef struct {
  int count;
  int stride;
  bool is_word;
} Channels;

INLINE Channels channels_from(int first, int channels, global const uchar* tensor,
                              Strides strides) {
  return (Channels){min(channels - first, 4), strides.channel,
                    vector_width(tensor, strides, channels) >= 4};
}

/// Those that do not exist repeat the last. Oclgrind is wrong about the min of a vector and a
/// scalar.
INLINE int4 lanes(int count) { return min((int4)(0, 1, 2, 3), (int4)(count - 1)); }

/// Less their zero point.
INLINE int4 load_centred(global const uchar* first, Channels channels, Bytes bytes) {
  const int4 at = lanes(channels.count) * channels.stride;
  const uint word = channels.is_word
                        ? *(global const uint*)first
                        : as_uint((uchar4)(first[at.s0], first[at.s1], first[at.s2], first[at.s3]));
  return convert_int4(as_char4(word ^ bytes.flip)) - bytes.zero;
}

INLINE void store_channels(int4 bits, global uchar* tensor, int index, Channels channels,
                           Type type) {
  if (channels.is_word && type.bytes == 1) {
    *(global uchar4*)(tensor + index) = convert_uchar4(bits & 255);
    return;
  }
  ROLLED for (int i = 0; i < channels.count; ++i) {
    store_bits(bits.s0, tensor, index + i * channels.stride, type);
    bits = bits.s1230;
  }
}

/// What a product does to the sums of four channels.
typedef struct {
  uint4 bias;
  float4 factors;
} Scaling;

INLINE Scaling scaling_of(const Product* product, global const uint* bias,
                          global const float* scales, int first, int count) {
  const int4 at = first + lanes(count);
  Scaling scaling = {(uint4)0, (float4)product->factor};
  if (product->conv.epilogue.has_bias) {
    scaling.bias = (uint4)(bias[at.s0], bias[at.s1], bias[at.s2], bias[at.s3]);
  }
  if (product->has_scales) {
    scaling.factors *= (float4)(scales[at.s0], scales[at.s1], scales[at.s2], scales[at.s3]);
  }
  return scaling;
}

/// Sums are unsigned, so that they may wrap around.
INLINE int4 elements_of_sums(uint4 sums, Scaling scaling, Store store) {
  const int4 biased = as_int4(sums + scaling.bias);
  if (store.type.kind == kind_signed && store.type.bytes == 4) return biased;
  return elements_of(convert_float4(biased) * scaling.factors, store);
}

/// An output pixel of a part.
typedef struct {
  int image;
  Point corner;  ///< of its window in the input
  int target;    ///< where its first channel lies in the output
} Pixel;

INLINE Pixel pixel_at(const Convolution* conv, const Part* part, int index) {
  const int x = take(&index, part->width);
  const int y = take(&index, part->height);
  return (Pixel){index,
                 {y * conv->stride.y - part->pad.y, x * conv->stride.x - part->pad.x},
                 offset_of(conv->output, index, 0, y * conv->output_step.y + part->first_output.y,
                           x * conv->output_step.x + part->first_output.x)};
}

/// Finds a channel of the input under a tap of a pixel's window, unless that is in the pads.
INLINE bool find_tap(const Convolution* conv, const Part* part, Pixel pixel, int tap, int channel,
                     int* offset) {
  const int x = pixel.corner.x + take(&tap, part->kernel_width) * conv->dilation.x;
  const int y = pixel.corner.y + tap * conv->dilation.y;
  *offset = offset_of(conv->input, pixel.image, channel, y, x);
  return is_within(y, conv->size.y) && is_within(x, conv->size.x);
}

#endif
