// The Sobel and Scharr filters.
#include "opencl/vision/image.clh"

kernel void gradient(const GradientParameters p, OUT(output), IN(input)) {
  OPEN(uchar, output);
  OPEN(const uchar, input);
  const Element at = element_at(&p.output, get_global_id(0));
  if (at.y >= p.output.height) return;
  float around[9];
  UNROLLED for (int i = 0; i < 9; ++i) {
    around[i] = pixel_at(&p.input, input, at.y + i / 3 - 1, at.x + i % 3 - 1, at.channel);
  }
  const float2 slope = slope_of(around, p.side, p.middle);
  put_pixel(&p.output, output, at, slope.x);
  put_pixel(&p.output, output + (long)p.dy_offset * p.output.bytes, at, slope.y);
}
