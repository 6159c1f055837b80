// Compiled once, for AVX512-BF16. Every CPU with AMX has that too.
#include "cpu/simd/amx.h"
#include "cpu/simd/bfloat/tile_engine.h"
#include "cpu/simd/bfloat/vector_engine.h"

namespace tilewise::cpu {

constinit const GemmKernel avx512_bfloat_gemm = bfloat_gemm_kernel<VectorEngine>("bf16");
constinit const GemmKernel amx_bfloat_gemm = bfloat_gemm_kernel<TileEngine>("bf16_amx");

}  // namespace tilewise::cpu
