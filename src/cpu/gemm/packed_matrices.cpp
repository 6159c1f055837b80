#include "cpu/gemm/packed_matrices.h"

#include <algorithm>

namespace tilewise::cpu {
namespace {

void pack_by_column(const Machine& machine, int64_t count, FunctionRef<TapMatrix(int64_t)> matrix,
                    float* target) {
  for (int64_t index = 0; index < count; ++index) {
    const TapMatrix source = matrix(index);
    for (int64_t column = 0; column < source.columns; ++column, target += source.rows()) {
      pack_columns(machine.kernels, source, column, 1, 1, target);
    }
  }
}

void pack_in_chunks(const Machine& machine, const GemmKernel& kernel, int64_t count,
                    FunctionRef<TapMatrix(int64_t)> matrix, float* target) {
  const TapMatrix first = matrix(0);
  const int64_t panels = ceil_div(first.columns, chunk_side);
  const int64_t panel_floats = packed_floats(kernel, first) / panels;
  const int64_t gathered_floats = first.rows() * chunk_side;
  const int64_t tasks = std::min(count * panels, machine.threads());
  std::vector<float> gathered(gathered_floats * tasks);
  const int64_t half_bytes = first.type == DType::f32 ? 0 : 2 * gathered_floats;
  std::vector<std::byte> halves(half_bytes * tasks);
  machine.pool.parallel_for(tasks, [&](int64_t task, int /*worker*/) {
    float* rows = gathered.data() + task * gathered_floats;
    for (int64_t index = task; index < count * panels; index += tasks) {
      const TapMatrix source = matrix(index / panels);
      const int64_t column = index % panels * chunk_side;
      pack_columns(machine.kernels, source, column, std::min(chunk_side, source.columns - column),
                   chunk_side, rows, halves.data() + task * half_bytes);
      kernel.floats.pack(rows, source.runs(), source.run_depth(), target + index * panel_floats);
    }
  });
}

}  // namespace

int64_t packed_column_floats(const GemmKernel& kernel, int64_t taps, int64_t depth) {
  const int64_t rows = taps * round_up(depth, kernel.depth_step);
  if (kernel.format == GemmFormat::split) return split_header_rows + rows;
  return is_half_format(kernel.format) ? rows / 2 : rows;
}

int64_t packed_floats(const GemmKernel& kernel, const TapMatrix& matrix) {
  const int64_t column_step = is_staged(kernel)                      ? kernel.panel_width
                              : kernel.format == GemmFormat::f32_dot ? 1
                                                                     : kernel.lanes;
  return checked_multiply(packed_column_floats(kernel, matrix.runs(), matrix.run_depth()),
                          round_up(matrix.columns, column_step));
}

std::string packing_name(const GemmKernel& kernel, const TapMatrix& matrix) {
  const std::string name = kernel.format == GemmFormat::bf16 ? "bf16" : kernel.name;
  return is_staged(kernel) && matrix.has_merged_rows ? name + " rows" : name;
}

void pack_matrices(const Machine& machine, const GemmKernel& kernel, int64_t count,
                   FunctionRef<TapMatrix(int64_t)> matrix, float* target) {
  if (is_staged(kernel)) return pack_in_chunks(machine, kernel, count, matrix, target);
  if (kernel.format == GemmFormat::f32_dot) return pack_by_column(machine, count, matrix, target);
  pack_panels(machine, count, matrix, target);
}

}  // namespace tilewise::cpu
