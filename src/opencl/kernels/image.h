// The pixels of images, whose type is an argument so that one program serves all. They are floats
// in between.
#ifndef TILEWISE_IMAGE_H
#define TILEWISE_IMAGE_H

#include "arithmetic.h"
#include "vision_parameters.h"

typedef struct {
  int y;
  int x;
  int channel;
} Element;

/// Counted in row order. Past the last, y is the height or more.
INLINE Element element_at(const Image* image, int index) {
  const int channel = take(&index, image->channels);
  const int x = take(&index, image->width);
  return (Element){index, x, channel};
}

INLINE int offset_in(const Image* image, int y, int x, int channel) {
  return y * image->row_stride + x * image->pixel_stride + channel * image->channel_stride;
}

/// It may lie beyond the edges.
INLINE float pixel_at(const Image* image, global const uchar* data, int y, int x, int channel) {
  const int row = clamp(y, 0, image->height - 1);
  const int column = clamp(x, 0, image->width.value - 1);
  if (image->has_constant_border && (row != y || column != x)) return image->border_value;
  const int offset = offset_in(image, row, column, channel);
  if (image->bytes == 1) return data[offset];
  if (image->bytes == 2) return ((global const short*)data)[offset];
  return ((global const float*)data)[offset];
}

/// For an integer type the value must be whole, and in range.
INLINE void put_pixel(const Image* image, global uchar* data, Element at, float value) {
  const int offset = offset_in(image, at.y, at.x, at.channel);
  if (image->bytes == 1) data[offset] = value;
  if (image->bytes == 2) ((global short*)data)[offset] = value;
  if (image->bytes == 4) ((global float*)data)[offset] = value;
}

/// What has no weight must not bring in a NaN, and an infinity must not cancel itself.
INLINE float between(float a, float b, float fraction) {
  const float mixed = a + fraction * (b - a);
  return isfinite(mixed) ? mixed : fraction == 0 ? a : (1 - fraction) * a + fraction * b;
}

/// `fraction` of the way from that pixel to the next, along x and y.
INLINE float bilinear(const Image* image, global const uchar* data, Element at, float2 fraction) {
  float rows[2];
  UNROLLED for (int i = 0; i < 2; ++i) {
    rows[i] = between(pixel_at(image, data, at.y + i, at.x, at.channel),
                      pixel_at(image, data, at.y + i, at.x + 1, at.channel), fraction.x);
  }
  return between(rows[0], rows[1], fraction.y);
}

/// The derivatives along x and y of 3x3 pixels in row order.
INLINE float2 slope_of(const float v[9], float side, float middle) {
  return (float2)(side * ((v[2] - v[0]) + (v[8] - v[6])) + middle * (v[5] - v[3]),
                  side * ((v[6] - v[0]) + (v[8] - v[2])) + middle * (v[7] - v[1]));
}

#endif
