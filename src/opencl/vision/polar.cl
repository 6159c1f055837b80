// The magnitude or the phase of a gradient.
#include "opencl/vision/image.clh"

/// The slopes are scaled by a power of 2, so that their squares stay in range.
INLINE float magnitude_of(float x, float y) {
  const float longer = fmax(fabs(x), fabs(y));
  const float scale = longer > 0x1p50f ? 0x1p-80f : longer < 0x1p-50f ? 0x1p100f : 1;
  const float2 scaled = (float2)(x, y) * scale;
  return divide(square_root(fma(scaled.x, scaled.x, scaled.y * scaled.y)), scale);
}

kernel void polar(const PolarParameters p, OUT(output), IN(dx), IN(dy)) {
  OPEN(uchar, output);
  OPEN(const uchar, dx);
  OPEN(const uchar, dy);
  const Element at = element_at(&p.output, get_global_id(0));
  if (at.y >= p.output.height) return;
  const float x = pixel_at(&p.dx, dx, at.y, at.x, at.channel);
  const float y = pixel_at(&p.dy, dy, at.y, at.x, at.channel);
  if (p.is_phase) {
    const float angle = atan2(fabs(y), x == 0 ? 0 : x);
    put_pixel(&p.output, output, at, y < 0 ? 2 * M_PI_F - angle : angle);
  } else {
    put_pixel(&p.output, output, at, magnitude_of(x, y));
  }
}
