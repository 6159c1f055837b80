#include "cpu/gemm/product_rows.h"

#include "core/strides.h"

namespace tilewise::cpu {

ProductRows::ProductRows(const Request& request) {
  const TensorInfo& out = request.output();
  const TensorInfo& right = request.input(1);
  const int rank = out.rank();
  Dims a_shape = out.shape;
  a_shape[rank - 1] = request.input(0).shape.back();
  const StrideList strides{
      out.strides, broadcast_to(request.input(0), a_shape).strides,
      request.fusion.residual ? request.inputs.back().info.strides : out.strides};

  Dims row_axes = out.shape;
  row_axes[rank - 1] = 1;
  SmallVector<Loop, max_rank> stack;
  for (int own = 0; own + 2 < right.rank(); ++own) {
    const int axis = own + rank - right.rank();
    if (right.shape[own] == 1) continue;
    row_axes[axis] = 1;
    stack.push_back(
        {right.shape[own],
         {strides[output][axis], strides[a][axis], strides[residual][axis], right.strides[own]}});
  }
  matrices_ = LoopNest(stack);
  outer_ = LoopNest(row_axes, strides);
  inner_ = outer_.take_innermost();
}

TapMatrix ProductRows::matrix_of(const TensorInfo& right, const void* data, int64_t matrix) const {
  const int64_t offset = matrices_.offsets(matrix)[b] * size_of(right.type);
  return {.data = static_cast<const std::byte*>(data) + offset,
          .columns = right.shape.back(),
          .depth = right.shape[right.rank() - 2],
          .column_stride = right.strides.back(),
          .depth_stride = right.strides[right.rank() - 2]};
}

void ProductRows::for_each_run(int64_t matrix, int64_t first_row, int64_t rows,
                               FunctionRef<void(const Run&)> visit) const {
  const Offsets origin = matrices_.offsets(matrix);
  for (int64_t row = 0; row < rows;) {
    const int64_t within = (first_row + row) % inner_.size;
    Run run{row, std::min(inner_.size - within, rows - row),
            outer_.offsets((first_row + row) / inner_.size), inner_.strides};
    for (const int tensor : {output, a, residual})
      run.start[tensor] += origin[tensor] + within * inner_.strides[tensor];
    visit(run);
    row += run.count;
  }
}

}  // namespace tilewise::cpu
