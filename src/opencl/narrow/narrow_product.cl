// The product of a few rows of float32 with narrow weights, which are unpacked in registers. FORMAT
// is theirs, and HAS_FRACTIONS says that their zero points are floats.
typedef float Sum;
#include "opencl/narrow/narrow_tile.clh"

/// Zeros from `depth` on.
INLINE float8 step_of_row(global const float* row, int step, int depth, bool has_quads) {
  const int first = step * step_depth;
  if (has_quads) {
    global const float4* quads = (global const float4*)(row + first);
    return (float8)(quads[0], quads[1]);
  }
  float8 values = 0;
  ROLLED for (int k = first; k < first + step_depth; ++k) {
    values = (float8)(values.s1234, values.s567, k < depth ? row[k] : 0);
  }
  return values;
}

INLINE void add_step(float4* sums, const Columns* columns, global const float* input,
                     const int* rows, int step, bool has_quads) {
  const int lines = lines_per_step(FORMAT);
  uint4 codes[most_lines];
  UNROLLED for (int i = 0; i < lines; ++i) codes[i] = line_of(columns, step, i);
  const float4 zero_points = zero_points_of(columns, step);
  const float4 scales = scales_of(columns, step);
  float4 weights[step_depth];
  UNROLLED for (int k = 0; k < step_depth; ++k) {
    weights[k] = unscaled_weights(columns, codes[k * lines / step_depth], k, zero_points);
  }
  UNROLLED for (int i = 0; i < ROWS; ++i) {
    float8 values = step_of_row(input + rows[i], step, columns->matrix->depth, has_quads);
    float4 sum = 0;
    UNROLLED for (int k = 0; k < step_depth; ++k) {
      sum = MULTIPLY_ADD((float4)values.s0, weights[k], sum);
      values = values.s12345670;
    }
    sums[i] = MULTIPLY_ADD(sum, scales, sums[i]);
  }
}

kernel void narrow_product(const NarrowProductParameters p, IN(input), NARROW_MATRIX, OUT(output),
                           IN(residual), IN(bias)) {
  local float4 partials[ROWS * GROUP_SIZE];
  OPEN(const float, input);
  OPEN(float, output);
  OPEN(const float, residual);
  OPEN(const float, bias);
  const Position position = my_position(&p);
  OPEN_COLUMNS(columns, p.matrix, FORMAT, HAS_FRACTIONS, position.quad_index);
  int rows[ROWS];
  UNROLLED for (int i = 0; i < ROWS; ++i) {
    rows[i] = row_offsets(&p, position.first_row + i).of[row_of_input];
  }

  float4 sums[ROWS] = {0};
  int step = position.slice;
  const int slices = p.slices.value;
  if (p.input_has_quads && is_aligned(input, 16)) {
    // Several steps at once keep enough loads in flight.
    const int at_once = ROWS > 1 ? 1 : FORMAT > format_u8 ? 2 : 4;
    const int whole_steps = p.matrix.depth / step_depth;
    ROLLED for (; step + (at_once - 1) * slices < whole_steps; step += at_once * slices) {
      UNROLLED for (int i = 0; i < at_once; ++i) {
        add_step(sums, &columns, input, rows, step + i * slices, true);
      }
    }
    ROLLED for (; at_once > 1 && step < whole_steps; step += slices) {
      add_step(sums, &columns, input, rows, step, true);
    }
  }
  ROLLED for (; step < p.matrix.steps; step += slices) {
    add_step(sums, &columns, input, rows, step, false);
  }

  const int items = get_local_size(0);
  UNROLLED for (int i = 0; i < ROWS; ++i) partials[i * items + get_local_id(0)] = sums[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = get_local_id(0); i < ROWS * position.panels * panel_columns; i += items) {
    const Output at = join_slices(&p, position, (local const float*)partials, i);
    if (exists(&p, at)) store_product(&p, at, at.sum, output, residual, bias);
  }
}
