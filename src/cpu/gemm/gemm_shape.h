// The sizes of a matrix product, the kernel that computes it, and what that costs.
#pragma once

#include "backend/backend.h"
#include "core/element.h"
#include "cpu/machine.h"

namespace tilewise::cpu {

/// `count` elements on, where a pointer to float stands for one to elements of that type.
template <typename Float>
Float* advanced(Float* pointer, int64_t count, DType type) {
  using Byte = std::conditional_t<std::is_const_v<Float>, const std::byte, std::byte>;
  return reinterpret_cast<Float*>(reinterpret_cast<Byte*>(pointer) +
                                  count * (is_half(type) ? 2 : 4));
}

/// Fills a table with pointers that are `stride` elements apart, from `first` on.
template <typename Float>
void list_rows(Float** table, int64_t count, std::type_identity_t<Float*> first, int64_t stride,
               DType type) {
  _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; ++i) {
    table[i] = advanced(first, i * stride, type);
  }
}

inline bool has_halves(const GemmTypes& types) {
  return is_half(types.a) || is_half(types.addend) || is_half(types.c);
}

/// For a convolution, deconvolution or MatMul.
GemmTypes gemm_types_of(const Request& request);

struct GemmShape {
  int64_t matrices = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t taps = 1;
  int64_t depth = 0;
  const GemmKernel* kernel = nullptr;
  GemmTypes types{};
  /// For a staged product whose taps read one list of inputs, each from another start.
  std::optional<TapShifts> shifts{};

  /// The length of the table of inputs for so many rows.
  int64_t inputs_of(int64_t count) const {
    if (!shifts) return taps * count;
    return count + (taps / shifts->columns - 1) * shifts->row_step +
           (shifts->columns - 1) * shifts->column_step;
  }
};

/// The kernels that apply to a product of floats, but for dot products. The plain one is first,
/// unless some tensor is a 16-bit float.
GemmKernels float_gemm_kernels(const Machine& machine, const GemmTypes& types,
                               bool has_trained_weights);

/// Those of them that round to a 16-bit float.
GemmKernels half_gemm_kernels(const Machine& machine);

/// Those for attention and recurrent steps, with the plain one first. They take no split products,
/// whose error a softmax or the next time steps would amplify beyond what float32 promises,
/// and no float16, whose range is not known to hold their operands.
GemmKernels unsplit_gemm_kernels(const Machine& machine);

/// The name of an algorithm, such as "gemm", when it runs on that kernel.
std::string algorithm_name(const GemmKernel& kernel, std::string_view algorithm);

/// The cycles that Kernels::gemm computes for, on one core, with all its data in the cache. The
/// shape needs no kernel.
double gemm_compute_cost(const Machine& machine, const GemmShape& shape);

/// The cycles for computing while that many bytes of weights arrive from memory.
double overlapped_cost(double compute, double bytes);

/// The cycles of the whole product with any kernel, from the tables of pointers on.
double gemm_cost(const Machine& machine, const GemmShape& shape);

/// The cycles of one call of the kernel, if the calls before have brought b into the caches.
double cached_gemm_cost(const Machine& machine, const GemmShape& shape);

}  // namespace tilewise::cpu
