// The packing, passes and cost of split products. See cpu/simd/split/kernels.h.
#pragma once

#include "cpu/gemm/gemm_shape.h"
#include "cpu/gemm/panels.h"

namespace tilewise::cpu {

/// As Gemm::b_rows.
inline int64_t split_rows(int64_t taps, int64_t depth) {
  return taps * round_up(depth, split_side);
}

inline int64_t split_packed_size(const TapMatrix& matrix) {
  const int64_t rows = split_rows(matrix.runs(), matrix.run_depth());
  return checked_multiply(split_header_rows + rows, round_up(matrix.columns, split_side));
}

/// As pack_panels().
void pack_split_panels(const Machine& machine, int64_t count,
                       FunctionRef<TapMatrix(int64_t)> matrix, float* target);

/// The cycles on one core, with b coming from memory. It is infinite for a shallow product, such as
/// one of coordinates, which needs all the bits of its operands.
double split_cost(const Machine& machine, const GemmShape& shape);

class SplitProduct {
 public:
  /// The depth that is split and multiplied at once.
  static int64_t pass_depth(const GemmShape& shape);

  /// If `revisits`, a worker may multiply the same rows again, by other columns.
  SplitProduct(const Machine& machine, const GemmShape& shape, int64_t most_rows, bool revisits,
               WorkspaceLayout& workspace);

  struct Task {
    std::byte* workspace = nullptr;
    int worker = 0;
    bool is_revisit = false;  ///< the worker's last task had the same inputs
    int64_t upcoming = 0;     ///< as in SplitInputs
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
