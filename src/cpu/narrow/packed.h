// What the products with narrow weights share: the packed weights, and the blocks of the output.
#pragma once

#include "backend/narrow_weights.h"
#include "cpu/gemm/gemm_grid.h"
#include "cpu/simd/narrow/kernels.h"

namespace tilewise::cpu {

/// The input, the output and a residual are dense.
class PackedProduct {
 public:
  /// A block of the output has at most `most_tiles` tiles of `tile_rows`.
  PackedProduct(const Machine& machine, const Request& request, WeightCache& cache,
                int64_t tile_rows, int64_t most_tiles);

  const Machine& machine() const { return *machine_; }
  const NarrowLayout& layout() const { return layout_; }
  int64_t rows() const { return rows_; }
  int64_t depth() const { return depth_; }
  int64_t padded_depth() const { return layout_.groups * group_rows; }
  int64_t block_rows() const { return ceil_div(rows_, grid_.down); }

  /// Has `multiply(block, first_row, worker)` compute each block, and applies the activation.
  void run(const Call& call, FunctionRef<void(const NarrowProduct&, int64_t, int)> multiply) const;

 private:
  const Machine* machine_;
  NarrowLayout layout_;
  int64_t rows_;
  int64_t depth_;
  int64_t columns_;
  std::optional<size_t> bias_;
  bool has_residual_;
  std::optional<Activation> activation_;
  GemmGrid grid_;
  WeightCache::Packed packed_;
  std::array<std::shared_ptr<const void>, 2> parameters_;  // whose addresses are in its key
};

/// These unpack the weights to floats: in registers, and into the panels of a GEMM.
Routine configure_unpacking_rows(const Machine& machine, const Request& request,
                                 WeightCache& cache);
Routine configure_unpacking_gemm(const Machine& machine, const Request& request,
                                 WeightCache& cache);
/// This quantises the input, and multiplies bytes.
Routine configure_byte_product(const Machine& machine, const NarrowKernels& kernels,
                               const Request& request, WeightCache& cache);

}  // namespace tilewise::cpu
