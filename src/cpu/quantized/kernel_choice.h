// Which kernels multiply a quantised product exactly. GemmFormat::u8_i7 needs small weights, as
// quantising with `reduce_range` gives. Planning reads only a sample of them, so the kernel is
// offered on that, and the rest are checked once, when they are packed.
#pragma once

#include "backend/backend.h"
#include "cpu/machine.h"

namespace tilewise::cpu {

/// Those to offer, fastest first.
GemmKernels integer_gemm_kernels(const Machine& machine, const Request& request);

struct ExactKernel {
  const GemmKernel* kernel;
  WeightCache::Packed verdict{};  ///< keeps the result of the check in the cache
};

/// The kernel that was offered or, if some weight is too large for it, that of 16-bit numbers.
ExactKernel exact_kernel(const Machine& machine, const GemmKernel& offered, const Request& request,
                         WeightCache& cache);

}  // namespace tilewise::cpu
