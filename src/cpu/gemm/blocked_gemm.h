// Cuts matrix products into blocks that suit the caches and the threads. MatMul and the direct
// convolution differ only in how they say where each row lies.
#pragma once

#include <span>

#include "cpu/gemm/gemm_grid.h"

namespace tilewise::cpu {

struct GemmShape {
  int64_t matrices = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t taps = 1;
  int64_t depth = 0;
  /// Whether it goes to Kernels::dot_products, with b packed for that.
  bool as_dot_products = false;
};

/// The cycles that the kernel computes for, on one core, with all its data in the cache.
double gemm_compute_cost(const Machine& machine, const GemmShape& shape);

/// The cycles for computing while that many bytes of weights arrive from memory.
double overlapped_cost(double compute, double bytes);

/// Some rows of one matrix. The caller fills in the tables and all that follows them.
struct GemmBlock {
  int64_t matrix;
  int64_t first_row;
  int64_t rows;
  int worker;
  const float** a;         ///< [taps][rows]
  float** c;               ///< [rows]
  const float** residual;  ///< [rows], or null if there is none
  const float* b = nullptr;
  const float* bias = nullptr;
  /// The part of a that the next block is the first to read, if that is known and contiguous.
  std::span<const float> ahead{};
};

class BlockedGemm {
 public:
  BlockedGemm(const Machine& machine, const GemmShape& shape, const Activation& activation,
              bool residual, WorkspaceLayout& workspace);

  int64_t block_rows() const { return ceil_div(shape_.rows, grid_.down); }
  int64_t blocks_across() const { return grid_.across; }

  void run(std::byte* workspace, FunctionRef<void(GemmBlock&)> locate) const;
  /// For any number of rows but 0, in place of the shape's.
  void run(std::byte* workspace, int64_t rows, FunctionRef<void(GemmBlock&)> locate) const;

 private:
  int64_t block_tiles() const { return ceil_div(block_rows(), machine_->kernels.tile_rows); }
  void run(std::byte* workspace, int64_t rows, const GemmGrid& grid,
           FunctionRef<void(GemmBlock&)> locate) const;
  void multiply(const GemmBlock& block, int64_t first_column, int64_t columns) const;

  const Machine* machine_;
  GemmShape shape_;
  Activation activation_;
  bool residual_;
  bool weights_stay_cached_ = false;
  GemmGrid grid_;
  /// A long sum goes in passes of so many taps, or of so much of one tap.
  int64_t pass_taps_ = 0;
  int64_t pass_depth_ = 0;
  Scratch<const float*> a_table_;
  Scratch<float*> c_table_;
  Scratch<const float*> residual_table_;
};

}  // namespace tilewise::cpu
