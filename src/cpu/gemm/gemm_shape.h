// The sizes of a matrix product, the kernel that computes it, and what that costs.
#pragma once

#include "cpu/machine.h"

namespace tilewise::cpu {

/// Each has its own way of packing b.
enum class GemmKernel : uint8_t {
  outer,  ///< Kernels::gemm
  dot,    ///< Kernels::dot_products
  split,  ///< SplitKernels::gemm
};

struct GemmShape {
  int64_t matrices = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t taps = 1;
  int64_t depth = 0;
  GemmKernel kernel = GemmKernel::outer;
  /// For a split product whose taps read one list of inputs, each from another start.
  std::optional<TapShifts> shifts{};

  /// The length of the table of inputs for so many rows.
  int64_t inputs_of(int64_t count) const {
    if (!shifts) return taps * count;
    return count + (taps / shifts->columns - 1) * shifts->row_step +
           (shifts->columns - 1) * shifts->column_step;
  }
};

/// The cycles that Kernels::gemm or Kernels::dot_products computes for, on one core, with all its
/// data in the cache.
double gemm_compute_cost(const Machine& machine, const GemmShape& shape);

/// The cycles for computing while that many bytes of weights arrive from memory.
double overlapped_cost(double compute, double bytes);

/// The cycles of the whole product with any kernel, from the tables of pointers on.
double gemm_cost(const Machine& machine, const GemmShape& shape);

}  // namespace tilewise::cpu
