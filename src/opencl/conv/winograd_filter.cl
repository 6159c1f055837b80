// G g Gᵀ for one pair of channels, or zeros for a pair that only fills the GEMM's matrices up. It
// seldom runs more than once, so one program serves all tiles: `matrices` holds G for each axis.
#include "opencl/conv/convolution_parameters.h"
#include "opencl/kernels/floats.clh"

kernel void winograd_filter(const WinogradFilterParameters p, IN(weights), OUT(elements), IN(scale),
                            IN(matrices) OVERFLOW_FLAG) {
  OPEN_FLOATS(weights, 0);
  OPEN_FLOATS(elements, 1);
  OPEN(const float, scale);
  OPEN(const float, matrices);
  global const float* along_y = matrices;
  global const float* along_x = matrices + p.points.y * p.kernel_size.y;

  int input = get_global_id(0);
  const int output = take(&input, p.padded_outputs);
  if (input >= p.padded_inputs) return;
  const bool exists = input < p.inputs && output < p.outputs;
  const float factor = exists && p.has_scale ? scale[output] : 1;

  for (int element = 0; element < p.points.y * p.points.x; ++element) {
    global const float* left = along_y + element / p.points.x * p.kernel_size.y;
    global const float* right = along_x + element % p.points.x * p.kernel_size.x;
    float sum = 0;
    for (int y = 0; exists && y < p.kernel_size.y; ++y) {
      float row = 0;
      for (int x = 0; x < p.kernel_size.x; ++x) {
        row = fma(load(weights, offset_of(p.weights, output, input, y, x)), right[x], row);
      }
      sum = fma(left[y], row, sum);
    }
    store(elements, element * p.element_stride + input * p.input_stride + output, sum * factor);
  }
}
