// The next level of a Gaussian pyramid. For bytes, floats hold every sum exactly.
#include "opencl/vision/image.clh"

kernel void pyramid_down(const PyramidParameters p, OUT(output), IN(input)) {
  OPEN(uchar, output);
  OPEN(const uchar, input);
  const Element at = element_at(&p.output, get_global_id(0));
  if (at.y >= p.output.height) return;
  const float weights[] = {1 / 16.0f, 4 / 16.0f, 6 / 16.0f, 4 / 16.0f, 1 / 16.0f};
  float sum = 0;
  for (int i = 0; i < 5; ++i) {
    float line = 0;
    UNROLLED for (int j = 0; j < 5; ++j) {
      line +=
          weights[j] * pixel_at(&p.input, input, 2 * at.y + i - 2, 2 * at.x + j - 2, at.channel);
    }
    sum += weights[i] * line;
  }
  put_pixel(&p.output, output, at, p.output.bytes == 1 ? floor(sum + 0.5f) : sum);
}
