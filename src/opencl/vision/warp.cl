// Affine and perspective warps, in the reference's arithmetic step for step.
#include "opencl/vision/image.clh"

INLINE float apply_row(global const float* row, int stride, Element at) {
  return row[0] * at.x + (row[stride] * at.y + row[2 * stride]);
}

/// Only a constant border reaches beyond the outermost pixels.
INLINE float within_reach(float place, int size, int margin) {
  return place > -margin ? fmin(place, size - 1 + margin) : -margin;
}

kernel void warp(const WarpParameters p, OUT(output), IN(input), IN(matrix)) {
  OPEN(uchar, output);
  OPEN(const uchar, input);
  OPEN(const float, matrix);
  const Element at = element_at(&p.output, get_global_id(0));
  if (at.y >= p.output.height) return;
  const Point strides = p.matrix_strides;
  float2 place =
      (float2)(apply_row(matrix, strides.x, at), apply_row(matrix + strides.y, strides.x, at));
  if (p.is_perspective) {
    const float divisor = apply_row(matrix + 2 * strides.y, strides.x, at);
    place = (float2)(divide(place.x, divisor), divide(place.y, divisor));
  }
  place.x = within_reach(place.x, p.input.width.value, p.input.has_constant_border);
  place.y = within_reach(place.y, p.input.height, p.input.has_constant_border);

  const float2 whole = p.is_linear ? floor(place) : rint(place);
  const Element from = {whole.y, whole.x, at.channel};
  const float value = p.is_linear ? bilinear(&p.input, input, from, place - whole)
                                  : pixel_at(&p.input, input, from.y, from.x, from.channel);
  put_pixel(&p.output, output, at, p.output.bytes == 1 ? rint(value) : value);
}
