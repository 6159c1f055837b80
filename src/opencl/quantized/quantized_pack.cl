// Copies the weights of one part as signed bytes, and fills up each column with their zero point.
#include "opencl/kernels/indexing.clh"
#include "opencl/quantized/quantized_parameters.h"

kernel void quantized_pack(const QuantizedPackParameters p, IN(source), OUT(target)) {
  OPEN(const uchar, source);
  OPEN(uchar, target);
  int column = get_global_id(0);
  const int row = take(&column, p.padded_rows);
  if (column >= p.columns.count) return;
  const Offsets start = offsets_at(&p.columns, column);
  uchar weight = p.bytes.zero;
  if (row < p.rows.count) {
    weight = source[start.of[0] + offsets_at(&p.rows, row).of[0]] ^ p.bytes.flip;
  }
  target[start.of[1] + row * p.row_stride] = weight;
}
