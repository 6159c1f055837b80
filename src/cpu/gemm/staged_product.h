// The passes, scratch and cost of the products whose kernels convert a block of a before they
// multiply it: split products, those in 16-bit floats, and outer products.
#pragma once

#include "cpu/gemm/gemm_shape.h"

namespace tilewise::cpu {

/// The cycles on one core, with b coming from memory. It is infinite for a shallow product, such as
/// one of coordinates, which needs all the bits of its operands.
double staged_cost(const Machine& machine, const GemmShape& shape);
/// The part of a product's cost that is the same for any number of matrices.
double fixed_cost(const Machine& machine, const GemmKernel& kernel);

/// StagedInputs::plane_words for that many inputs. An odd number of lines spreads the planes over
/// the sets of the cache.
constexpr int64_t staged_plane_words(int64_t inputs) { return (inputs | 1) * (cache_line / 4); }

/// The room for that many planes, with the lines that a kernel may read past the last.
constexpr int64_t staged_words(int64_t planes, int64_t plane_words) {
  return planes * plane_words + chunk_side * (cache_line / 4);
}

class StagedProduct {
 public:
  /// The scratch that one pass takes for each input.
  static int64_t input_bytes(const GemmShape& shape);

  /// If `revisits`, a worker may multiply the same rows again, by other columns.
  StagedProduct(const Machine& machine, const GemmShape& shape, int64_t most_rows, bool revisits,
                WorkspaceLayout& workspace);

  struct Task {
    std::byte* workspace = nullptr;
    int worker = 0;
    bool is_revisit = false;  ///< the worker's last task had the same inputs
    int64_t upcoming = 0;     ///< as in StagedInputs
  };

  /// Computes some rows and columns. `gemm.b` is their first panel. If `gemm.next_b` is set, all of
  /// b is prefetched.
  void multiply(Gemm gemm, const Task& task) const;

 private:
  const Machine* machine_;
  GemmShape shape_;
  int64_t pass_depth_;
  int64_t plane_words_;
  int64_t kept_depth_;  // the whole depth, or that of one pass
  Scratch<uint32_t> planes_;
};

}  // namespace tilewise::cpu
