#include "cpu/simd/amx.h"
#include "cpu/simd/split/gemm.h"

namespace tilewise::cpu {

constinit const SplitKernels amx_split_kernels = split_kernels(/*least_gain_cycles=*/250'000);

}  // namespace tilewise::cpu
