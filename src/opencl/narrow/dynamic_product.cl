// The product of dynamically quantised rows with weights of 8 bits. It multiplies the codes as they
// are, and takes the zero points off afterwards. Sums wrap around, and their totals fit in an int.
typedef uint Sum;
#include "opencl/kernels/byte_products.clh"
#include "opencl/narrow/narrow_tile.clh"

INLINE uint4 add_line(uint4 sums, uint word, uint4 line) {
  return (uint4)(add_unsigned_products(sums.s0, word, line.s0),
                 add_unsigned_products(sums.s1, word, line.s1),
                 add_unsigned_products(sums.s2, word, line.s2),
                 add_unsigned_products(sums.s3, word, line.s3));
}

/// `input` and `quantization` are from dynamic_quantize.cl.
kernel void dynamic_product(const NarrowProductParameters p, IN(input), NARROW_MATRIX, OUT(output),
                            IN(residual), IN(bias), IN(quantization)) {
  local uint4 partials[ROWS * GROUP_SIZE];
  OPEN(const uint2, input);
  OPEN(float, output);
  OPEN(const float, residual);
  OPEN(const float, bias);
  OPEN(const float, quantization);
  const Position position = my_position(&p);
  OPEN_COLUMNS(columns, p.matrix, format_u8, false, position.quad_index);

  const uint ones = 0x01010101;
  uint4 sums[ROWS] = {0};
  uint row_sums[ROWS] = {0};
  uint4 column_sums = 0;
  uint depth = 0;
#pragma unroll 2
  for (int step = position.slice; step < p.matrix.steps; step += p.slices.value) {
    const uint4 first = line_of(&columns, step, 0);
    const uint4 second = line_of(&columns, step, 1);
    column_sums = add_line(add_line(column_sums, ones, first), ones, second);
    depth += min(p.matrix.depth - step * step_depth, (int)step_depth);
    UNROLLED for (int i = 0; i < ROWS; ++i) {
      const int row = min(position.first_row + i, p.rows.count - 1);
      const uint2 words = input[row * p.matrix.steps + step];
      sums[i] = add_line(add_line(sums[i], words.s0, first), words.s1, second);
      row_sums[i] =
          add_unsigned_products(add_unsigned_products(row_sums[i], words.s0, ones), words.s1, ones);
    }
  }

  const uint input_zero = quantization[1];
  const uint4 weight_zeros = convert_uint4(zero_points_of(&columns, 0));
  const int items = get_local_size(0);
  UNROLLED for (int i = 0; i < ROWS; ++i) {
    partials[i * items + get_local_id(0)] =
        sums[i] - input_zero * column_sums - weight_zeros * (row_sums[i] - input_zero * depth);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = get_local_id(0); i < ROWS * position.panels * panel_columns; i += items) {
    const Output at = join_slices(&p, position, (local const uint*)partials, i);
    if (!exists(&p, at)) continue;
    const float scale = quantization[0] * ((global const float*)scales)[at.column];
    store_product(&p, at, as_int(at.sum) * scale, output, residual, bias);
  }
}
