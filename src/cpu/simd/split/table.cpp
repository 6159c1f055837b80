#include "cpu/simd/amx.h"
#include "cpu/simd/split/gemm.h"

namespace tilewise::cpu {

constinit const GemmKernel amx_split_gemm = split_gemm_kernel;

}  // namespace tilewise::cpu
