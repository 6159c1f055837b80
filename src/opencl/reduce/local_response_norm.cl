// LocalResponseNorm, with a work-item for each output.
#include "opencl/kernels/arithmetic.clh"
#include "opencl/kernels/floats.clh"
#include "opencl/reduce/reduce_parameters.h"

/// The first and the last shift of the window that stay inside the axis.
INLINE int2 shifts_from(int index, ResponseAxis axis) {
  return (int2)(-min(axis.before, index), min(axis.after, axis.size - 1 - index));
}

kernel void local_response_norm(const LocalResponseParameters p, OUT(output),
                                IN(input) OVERFLOW_FLAG) {
  OPEN_FLOATS(output, 0);
  OPEN_FLOATS(input, 1);
  if (get_global_id(0) >= p.elements.count) return;
  const Offsets at = offsets_at(&p.elements, get_global_id(0));
  const int2 channels = shifts_from(at.of[2], p.channels);
  const int2 rows = shifts_from(at.of[3], p.rows);
  const int2 columns = shifts_from(at.of[4], p.columns);
  float squares = 0;
  for (int c = channels.s0; c <= channels.s1; ++c) {
    for (int i = rows.s0; i <= rows.s1; ++i) {
      const int middle = at.of[1] + c * p.channels.stride + i * p.rows.stride;
      for (int j = columns.s0; j <= columns.s1; ++j) {
        const float value = load(input, middle + j * p.columns.stride);
        squares = MULTIPLY_ADD(value, value, squares);
      }
    }
  }
  const float base = fma(squares, p.factor, p.bias);
  store(output, at.of[0], divide(load(input, at.of[1]), power(base, p.beta)));
}
