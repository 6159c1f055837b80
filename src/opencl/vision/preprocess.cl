// From an image to a network's input, with a work-item for each pixel: see ops/vision.h. Each table
// has the entries of the rows, and then those of the columns.
#include "opencl/vision/image.clh"

kernel void preprocess(const PreprocessParameters p, OUT(output), IN(input), IN(firsts),
                       IN(weights)) {
  OPEN(float, output);
  OPEN(const uchar, input);
  OPEN(const int, firsts);
  OPEN(const float, weights);
  int y = get_global_id(0);
  const int x = take(&y, p.output.width);
  if (y >= p.output.height) return;
  const int top = firsts[y];
  const int left = firsts[p.output.height + x];
  global const float* down = weights + y * p.taps.y;
  global const float* across = weights + p.output.height * p.taps.y + x * p.taps.x;

  float4 mixed = vload4(0, p.shift);
  UNROLLED for (int c = 0; c < 4; ++c) {
    if (c == p.input.channels.value) break;
    float sum = 0;
    for (int i = 0; i < p.taps.y; ++i) {
      float line = 0;
      for (int j = 0; j < p.taps.x; ++j) {
        line = fma(across[j], input[offset_in(&p.input, top + i, left + j, c)], line);
      }
      sum = fma(down[i], line, sum);
    }
    // Mesa 22 reads zeros if these are indexed one by one.
    mixed = fma(vload4(c, p.mix), (float4)clamp(sum, 0.0f, 255.0f), mixed);
  }
  UNROLLED for (int k = 0; k < 4; ++k) {
    if (k < p.output.channels.value) output[offset_in(&p.output, y, x, k)] = mixed.s0;
    mixed = mixed.s1230;
  }
}
