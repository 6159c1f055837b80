// The list of GEMM kernels, for every number format. Each that applies to a product makes an offer.
#pragma once

#include <initializer_list>

#include "core/small_vector.h"
#include "cpu/simd/gemm_kernel.h"

namespace tilewise::cpu {

using GemmKernels = SmallVector<const GemmKernel*, 4>;

/// Those of the formats that go with a variant of the CPU, and that this CPU can run, fastest
/// first. If one of them needs AMX, the system is asked for it.
GemmKernels gemm_kernels(const Kernels& variant, std::initializer_list<GemmFormat> formats);

inline bool is_staged(const GemmKernel& kernel) { return kernel.floats.stage != nullptr; }

/// Whether the operands are rounded to one 16-bit float each.
inline bool is_half_format(GemmFormat format) {
  return format == GemmFormat::bf16 || format == GemmFormat::f16;
}

}  // namespace tilewise::cpu
