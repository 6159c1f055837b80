// One work-item for each element of the output.
#include "opencl/kernels/elements.clh"
#include "opencl/narrow/narrow_parameters.h"

/// `offset` is that of its row, and `index` its place there.
INLINE float code_at(global const uchar* bytes, int offset, int index, int stride, int bits,
                     Type type) {
  const uint byte = bytes[offset + (bits == 4 ? index / 2 : index) * stride];
  const int code = bits == 4 ? byte >> (index % 2 * 4) & 15 : byte;
  return type.kind == kind_signed ? code - 2 * (code & 1 << (bits - 1)) : code;
}

kernel void dequantize_blocks(const DequantizeBlocksParameters p, OUT(output), IN(codes),
                              IN(scales), IN(zero_points)) {
  OPEN(float, output);
  OPEN(const uchar, codes);
  OPEN(const uchar, scales);
  OPEN(const uchar, zero_points);
  int index = get_global_id(0);
  const int column = take(&index, p.last.size);
  const int row = take(&index, p.blocked.size);
  if (index >= p.others.count) return;
  Offsets at = offsets_at(&p.others, index);
  const int block_row = quotient(row, p.blocked.block_size);
  const int block_column = quotient(column, p.last.block_size);
  UNROLLED for (int i = 0; i < 4; ++i) at.of[i] += (i < 2 ? row : block_row) * p.blocked.strides[i];

  const float code = code_at(codes, at.of[1], column, p.last.strides[1], p.bits, p.codes);
  const float scale = load_float(scales, at.of[2] + block_column * p.last.strides[2], p.scales);
  const float zero_point =
      holds_floats(p.zero_points)
          ? load_float(zero_points, at.of[3] + block_column * p.last.strides[3], p.zero_points)
          : code_at(zero_points, at.of[3], block_column, p.last.strides[3],
                    p.has_packed_zero_points ? 4 : 8, p.zero_points);
  output[at.of[0] + column * p.last.strides[0]] = (code - zero_point) * scale;
}
