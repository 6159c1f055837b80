// Ends a GEMM whose depth was split among work-groups. The order of the sum is fixed.
#include "opencl/conv/convolution_parameters.h"
#include "opencl/kernels/activation.clh"

kernel void sum_splits(const SumSplitsParameters p, IN(partials), OUT(output), IN(residual),
                       IN(bias) OVERFLOW_FLAG) {
  OPEN(const float, partials);
  OPEN_FLOATS(output, 1);
  OPEN_FLOATS(residual, 2);
  OPEN_FLOATS(bias, 3);
  const int index = get_global_id(0);
  if (index >= p.elements.count) return;
  const Offsets at = offsets_at(&p.elements, index);

  const float shift = p.epilogue.has_bias ? load(bias, at.of[of_bias]) : 0;
  const float added = p.epilogue.has_residual ? load(residual, at.of[of_residual]) : 0;
  float sum = 0;
#pragma unroll 8
  for (int split = 0; split < p.splits; ++split) {
    sum += partials[at.of[of_input] + split * p.split_stride];
  }
  store(output, at.of[of_output], activate(sum + shift + added, p.epilogue.activation));
}
