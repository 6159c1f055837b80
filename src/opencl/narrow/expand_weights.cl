// Turns some columns of narrow weights into the GEMM's matrix of float32. A work-item takes one
// step of four columns. The stores take the time, so one program serves all formats.
#include "opencl/narrow/narrow_matrix.clh"

kernel void expand_weights(const ExpandParameters p, NARROW_MATRIX, OUT(target)) {
  OPEN(float4, target);
  int step = get_global_id(0);
  const int quad_index = take(&step, p.quads);
  if (step >= p.target_steps) return;
  OPEN_COLUMNS(columns, p.matrix, p.matrix.format, true, p.first_quad + quad_index);
  const int stored_step = min(step, p.matrix.steps - 1);
  const float4 zeros = zero_points_of(&columns, stored_step);
  const float4 factors = scales_of(&columns, stored_step);
  UNROLLED for (int k = 0; k < step_depth; ++k) {
    const int row = step * step_depth + k;
    const uint4 line =
        line_of(&columns, stored_step, k * lines_per_step(columns.format) / step_depth);
    const float4 weights = unscaled_weights(&columns, line, k, zeros) * factors;
    target[row * p.quads.value + quad_index] = row < p.matrix.depth ? weights : 0;
  }
}
