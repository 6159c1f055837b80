#pragma once

#include "cpu/simd/gemm_kernel.h"

namespace tilewise::test {

/// The kernels of AMX, with its registers in memory. They need the plainest instruction set.
extern const cpu::GemmKernel plain_split_gemm;
extern const cpu::GemmKernel plain_bfloat_gemm;

}  // namespace tilewise::test
