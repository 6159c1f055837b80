#include "cpu/gemm/panels.h"

#include <algorithm>

namespace tilewise::cpu {

namespace {

/// As pack_columns(), but the elements keep their type and are not scaled.
void gather_columns(const Kernels& kernels, const TapMatrix& matrix, int64_t first, int64_t count,
                    int64_t width, void* target) {
  const int64_t size = size_of(matrix.type);
  auto* rows = static_cast<std::byte*>(target);
  if (count < width) std::fill_n(rows, matrix.rows() * width * size, std::byte{});
  for (int64_t y = 0; y < matrix.taps.height; ++y) {
    for (int64_t x = 0; x < matrix.taps.width; ++x, rows += matrix.depth * width * size) {
      const int64_t offset = first * matrix.column_stride + y * matrix.tap_strides.height +
                             x * matrix.tap_strides.width;
      kernels.copy_matrix({.element_size = size,
                           .rows = matrix.depth,
                           .columns = count,
                           .source = matrix.data + offset * size,
                           .source_row_stride = matrix.depth_stride,
                           .source_column_stride = matrix.column_stride,
                           .target = rows,
                           .target_row_stride = width});
    }
  }
}

}  // namespace

void pack_columns(const Kernels& kernels, const TapMatrix& matrix, int64_t first, int64_t count,
                  int64_t width, float* target, std::byte* halves) {
  if (matrix.type == DType::f32) {
    gather_columns(kernels, matrix, first, count, width, target);
  } else {
    gather_columns(kernels, matrix, first, count, width, halves);
    kernels.widen({matrix.type, matrix.rows(), width, halves, width, target});
  }
  if (matrix.scale == nullptr) return;
  kernels.map({.function = MapFunction::multiply,
               .rows = matrix.rows(),
               .columns = count,
               .operands = {{target, width}, {matrix.scale + first, 0}},
               .output = target,
               .output_stride = width});
}

void pack_panel(const Kernels& kernels, const TapMatrix& matrix, int64_t first, float* packed) {
  const int64_t count = std::min(kernels.panel_width, matrix.columns - first);
  pack_columns(kernels, matrix, first, count, padded_columns(kernels, count),
               packed + first * matrix.rows());
}

void pack_panels(const Machine& machine, int64_t count, FunctionRef<TapMatrix(int64_t)> matrix,
                 float* target) {
  const Kernels& kernels = machine.kernels;
  const int64_t panels = ceil_div(matrix(0).columns, kernels.panel_width);
  machine.pool.parallel_for(count * panels, [&](int64_t task, int /*worker*/) {
    const TapMatrix source = matrix(task / panels);
    pack_panel(kernels, source, task % panels * kernels.panel_width,
               target + task / panels * packed_size(kernels, source));
  });
}

}  // namespace tilewise::cpu
