#include "cpu/gemm/blocked_gemm.h"

#include <algorithm>
#include <utility>

#include "core/small_vector.h"
#include "cpu/gemm/panels.h"

namespace tilewise::cpu {

BlockedGemm::BlockedGemm(const Machine& machine, const GemmShape& shape,
                         const Activation& activation, bool residual, WorkspaceLayout& workspace)
    : machine_(&machine), shape_(shape), activation_(activation), residual_(residual) {
  grid_ = grid_for(shape.rows, is_split() ? plan_split_passes() : plan_passes());
  const int64_t table_rows = block_tiles() * tile_rows();
  a_table_ = workspace.add<const float*>(
      shape.inputs_of(shape.shifts ? 2 * table_rows : table_rows), machine.threads());
  c_table_ = workspace.add<float*>(table_rows, machine.threads());
  residual_table_ = workspace.add<const float*>(table_rows, machine.threads());
  if (is_split()) split_.emplace(machine, shape, table_rows, grid_.across > 1, workspace);
}

int64_t BlockedGemm::plan_passes() {
  const Kernels& kernels = machine_->kernels;
  const int64_t half_l2 = machine_->processor.l2 / 2 / 4;  // in floats

  constexpr int64_t longest_pass = 1024;  // shorter ones spend more on adding to c
  pass_depth_ = round_up(even_part(shape_.depth, longest_pass), 16);
  pass_taps_ = even_part(std::max<int64_t>(shape_.taps, 1),
                         std::max<int64_t>(longest_pass / shape_.depth, 1));
  const int64_t pass = pass_taps_ * std::min(pass_depth_, shape_.depth);

  // Weights that stay in the cache cost nothing to revisit, so blocks are low, which walks the
  // output nearly in order. Otherwise a block is as high as the cache allows.
  const int64_t weights = shape_.taps * shape_.depth * padded_columns(kernels, shape_.columns);
  weights_stay_cached_ = weights <= half_l2;
  const int64_t cached_tiles = half_l2 / pass / kernels.tile_rows;
  return weights_stay_cached_ ? 16 : std::clamp<int64_t>(cached_tiles, 8, 48);
}

/// Likewise, but a block of shifted taps must be much higher than what it reads beyond its rows.
int64_t BlockedGemm::plan_split_passes() {
  const int64_t half_l2 = machine_->processor.l2 / 2 / 4;
  weights_stay_cached_ = split_rows(shape_.taps, shape_.depth) * shape_.columns <= half_l2 / 2;
  const int64_t overlap = shape_.inputs_of(0);
  const int64_t tile_inputs = shape_.inputs_of(split_side) - overlap;
  const int64_t cached_tiles = (half_l2 / SplitProduct::pass_depth(shape_) - overlap) / tile_inputs;
  const int64_t wanted = weights_stay_cached_ ? 2 + 4 * overlap / split_side : 32;
  return std::max<int64_t>(std::min(wanted, cached_tiles), 2);
}

GemmGrid BlockedGemm::grid_for(int64_t rows, int64_t most_tiles) const {
  GemmGrid::Outline outline{
      shape_.matrices, rows, shape_.columns, tile_rows(), machine_->kernels.panel_width,
      most_tiles};
  if (is_split()) {
    outline.panel_width = split_side;
    outline.reuses_rows = true;
  }
  return {*machine_, outline};
}

void BlockedGemm::run(std::byte* workspace, FunctionRef<void(GemmBlock&)> locate) const {
  run(workspace, shape_.rows, grid_, locate);
}

void BlockedGemm::run(std::byte* workspace, int64_t rows,
                      FunctionRef<void(GemmBlock&)> locate) const {
  run(workspace, rows, grid_for(rows, block_tiles()), locate);
}

void BlockedGemm::run(std::byte* workspace, int64_t rows, const GemmGrid& grid,
                      FunctionRef<void(GemmBlock&)> locate) const {
  const int64_t down = grid.down;
  const int64_t across = grid.across;
  const auto start_of = [&](int64_t index) {
    return std::min(rows, row_step() * block_start(index, ceil_div(rows, row_step()), down));
  };
  SmallVector<int64_t, 16> last_rows(split_ ? machine_->threads() : 0, -1);  // of each worker
  machine_->pool.parallel_for(shape_.matrices * down * across, [&](int64_t task, int worker) {
    const int64_t index = task / across % down;
    const int64_t first_row = start_of(index);
    GemmBlock block{.matrix = task / across / down,
                    .first_row = first_row,
                    .rows = start_of(index + 1) - first_row,
                    .worker = worker,
                    .a = a_table_.in(workspace, worker),
                    .c = c_table_.in(workspace, worker),
                    .residual = residual_ ? residual_table_.in(workspace, worker) : nullptr};
    locate(block);
    const int64_t first_column = task % across * grid.block_columns;
    const bool is_revisit =
        split_ && across > 1 && std::exchange(last_rows[worker], task / across) == task / across;
    multiply(block, first_column, std::min(grid.block_columns, shape_.columns - first_column),
             {workspace, worker, is_revisit, block.upcoming});
  });
}

void BlockedGemm::multiply(const GemmBlock& block, int64_t first_column, int64_t columns,
                           const SplitProduct::Task& task) const {
  const int64_t b_rows = is_split() ? split_header_rows + split_rows(shape_.taps, shape_.depth)
                                    : shape_.taps * shape_.depth;
  Gemm gemm{.rows = block.rows,
            .columns = columns,
            .b = block.b + first_column * b_rows,
            .b_rows = b_rows,
            .ahead = block.ahead.data(),
            .ahead_count = std::ssize(block.ahead),
            .c = block.c,
            .c_offset = first_column,
            .addend = block.residual,
            .bias = block.bias != nullptr ? block.bias + first_column : nullptr};
  const bool prefetches_b = !weights_stay_cached_ || block.first_row == 0;
  const float* following =
      first_column + columns < shape_.columns ? gemm.b + columns * b_rows : block.b;
  if (split_) {
    gemm.a = block.a;
    gemm.next_b = prefetches_b ? following : nullptr;
    gemm.activation = activation_;
    return split_->multiply(gemm, task);
  }
  if (shape_.kernel == GemmKernel::dot) {
    gemm.taps = shape_.taps;
    gemm.depth = shape_.depth;
    gemm.a = block.a;
    gemm.activation = activation_;
    return machine_->kernels.dot_products(gemm);
  }
  const int64_t panel_width = machine_->kernels.panel_width;
  do {
    const int64_t tap = gemm.b_first_row / shape_.depth;
    gemm.a = block.a + tap * block.rows;
    gemm.a_offset = gemm.b_first_row % shape_.depth;
    gemm.taps = std::min(pass_taps_, shape_.taps - tap);
    gemm.depth = std::min(pass_depth_, shape_.depth - gemm.a_offset);
    const int64_t next_row = gemm.b_first_row + gemm.taps * gemm.depth;
    const bool last = next_row == b_rows;
    if (last) gemm.activation = activation_;
    if (prefetches_b)
      gemm.next_b = last ? following : gemm.b + next_row * std::min(panel_width, columns);
    machine_->kernels.gemm(gemm);
    gemm.addend = block.c;
    gemm.bias = nullptr;
    gemm.b_first_row = next_row;
  } while (gemm.b_first_row < b_rows);
}

}  // namespace tilewise::cpu
