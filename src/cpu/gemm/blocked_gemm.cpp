#include "cpu/gemm/blocked_gemm.h"

#include <algorithm>

#include "cpu/gemm/panels.h"

namespace tilewise::cpu {

double gemm_compute_cost(const Machine& machine, const GemmShape& shape) {
  const Kernels& kernels = machine.kernels;
  if (shape.as_dot_products) {
    // Each vector of a is loaded for only a few products, and each sum ends by adding up its lanes.
    const int64_t vectors = shape.taps * ceil_div(shape.depth, kernels.lanes);
    const double per_row =
        static_cast<double>(vectors * (shape.columns + 1)) / machine.processor.issue_rate +
        static_cast<double>(shape.taps + 6 * shape.columns);
    return static_cast<double>(shape.matrices * shape.rows) * per_row;
  }
  const auto tiles = static_cast<double>(ceil_div(shape.rows, kernels.tile_rows));
  const auto panels = static_cast<double>(ceil_div(shape.columns, kernels.panel_width));
  const auto sums =
      static_cast<double>(shape.rows) * static_cast<double>(ceil_div(shape.columns, kernels.lanes));
  // A tile with few sums waits for the latency of each. Starting a tile, starting a tap and storing
  // a sum each cost a little more.
  const double per_step = std::max(sums / machine.processor.issue_rate, 4 * tiles * panels);
  const auto taps = static_cast<double>(shape.taps);
  const double overhead = tiles * panels * (15 + 4 * taps) + 2 * sums;
  return static_cast<double>(shape.matrices) *
         (per_step * taps * static_cast<double>(shape.depth) + overhead);
}

double overlapped_cost(double compute, double bytes) {
  // A core draws about 5 bytes a cycle from memory, and prefetching hides most of the shorter time.
  const double memory = bytes / 5;
  return std::max(compute, memory) + 0.2 * std::min(compute, memory);
}

BlockedGemm::BlockedGemm(const Machine& machine, const GemmShape& shape,
                         const Activation& activation, bool residual, WorkspaceLayout& workspace)
    : machine_(&machine), shape_(shape), activation_(activation), residual_(residual) {
  const Kernels& kernels = machine.kernels;
  const int64_t half_l2 = machine.processor.l2 / 2 / 4;  // in floats

  constexpr int64_t longest_pass = 1024;  // shorter ones spend more on adding to c
  pass_depth_ = round_up(even_part(shape.depth, longest_pass), 16);
  pass_taps_ =
      even_part(std::max<int64_t>(shape.taps, 1), std::max<int64_t>(longest_pass / shape.depth, 1));
  const int64_t pass = pass_taps_ * std::min(pass_depth_, shape.depth);

  // Weights that stay in the cache cost nothing to revisit, so blocks are low, which walks the
  // output nearly in order. Otherwise a block is as high as the cache allows.
  const int64_t weights = shape.taps * shape.depth * padded_columns(kernels, shape.columns);
  weights_stay_cached_ = weights <= half_l2;
  const int64_t cached_tiles = half_l2 / pass / kernels.tile_rows;
  const int64_t most_tiles = weights_stay_cached_ ? 16 : std::clamp<int64_t>(cached_tiles, 8, 48);
  grid_ = GemmGrid(machine, {shape.matrices, shape.rows, shape.columns, kernels.tile_rows,
                             kernels.panel_width, most_tiles});

  const int64_t table_rows = block_tiles() * kernels.tile_rows;
  a_table_ = workspace.add<const float*>(shape.taps * table_rows, machine.threads());
  c_table_ = workspace.add<float*>(table_rows, machine.threads());
  residual_table_ = workspace.add<const float*>(table_rows, machine.threads());
}

void BlockedGemm::run(std::byte* workspace, FunctionRef<void(GemmBlock&)> locate) const {
  run(workspace, shape_.rows, grid_, locate);
}

void BlockedGemm::run(std::byte* workspace, int64_t rows,
                      FunctionRef<void(GemmBlock&)> locate) const {
  const Kernels& kernels = machine_->kernels;
  const GemmGrid grid(*machine_, {shape_.matrices, rows, shape_.columns, kernels.tile_rows,
                                  kernels.panel_width, block_tiles()});
  run(workspace, rows, grid, locate);
}

void BlockedGemm::run(std::byte* workspace, int64_t rows, const GemmGrid& grid,
                      FunctionRef<void(GemmBlock&)> locate) const {
  const int64_t down = grid.down;
  const int64_t across = grid.across;
  machine_->pool.parallel_for(shape_.matrices * down * across, [&](int64_t task, int worker) {
    const int64_t index = task / across % down;
    const int64_t first_row = block_start(index, rows, down);
    GemmBlock block{.matrix = task / across / down,
                    .first_row = first_row,
                    .rows = block_start(index + 1, rows, down) - first_row,
                    .worker = worker,
                    .a = a_table_.in(workspace, worker),
                    .c = c_table_.in(workspace, worker),
                    .residual = residual_ ? residual_table_.in(workspace, worker) : nullptr};
    locate(block);
    const int64_t first_column = task % across * grid.block_columns;
    multiply(block, first_column, std::min(grid.block_columns, shape_.columns - first_column));
  });
}

void BlockedGemm::multiply(const GemmBlock& block, int64_t first_column, int64_t columns) const {
  const int64_t b_rows = shape_.taps * shape_.depth;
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
  if (shape_.as_dot_products) {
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
    if (!weights_stay_cached_ || block.first_row == 0) {
      const bool more_columns = first_column + gemm.columns < shape_.columns;
      gemm.next_b = !last          ? gemm.b + next_row * std::min(panel_width, gemm.columns)
                    : more_columns ? gemm.b + gemm.columns * b_rows
                                   : block.b;
    }
    machine_->kernels.gemm(gemm);
    gemm.addend = block.c;
    gemm.bias = nullptr;
    gemm.b_first_row = next_row;
  } while (gemm.b_first_row < b_rows);
}

}  // namespace tilewise::cpu
