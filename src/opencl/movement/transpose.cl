// A copy of UNITs between tensors that are contiguous along different axes. A square goes through
// local memory, so that both its loads and its stores are of neighbouring elements.
#include "opencl/kernels/indexing.clh"
#include "opencl/movement/movement_parameters.h"

kernel void transpose(const TransposeParameters p, OUT(target), IN(source)) {
  enum { side = transpose_side };
  local UNIT square[side][side + 1];  // the odd length keeps a column out of a single bank
  OPEN(UNIT, target);
  OPEN(const UNIT, source);
  int plane = get_group_id(0);
  const int left = take(&plane, p.tiles_across) * side;
  const int top = take(&plane, p.tiles_down) * side;
  const Offsets at = offsets_at(&p.planes, plane);

#pragma unroll 4
  for (int i = get_local_id(0); i < side * side; i += get_local_size(0)) {
    const int y = min(top + i % side, p.size.y - 1);
    const int x = min(left + i / side, p.size.x - 1);
    square[i / side][i % side] = source[at.of[1] + x * p.source_column_stride + y];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = get_local_id(0); i < side * side; i += get_local_size(0)) {
    const int y = top + i / side;
    const int x = left + i % side;
    if (y >= p.size.y || x >= p.size.x) continue;
    target[at.of[0] + y * p.target_row_stride + x] = square[i % side][i / side];
  }
}
