// Compiled once: for Arm's BF16, or for AVX512-BF16, which every CPU with AMX has too.
#ifdef __aarch64__
#include "cpu/simd/bfloat/mmla_engine.h"
#else
#include "cpu/simd/amx.h"
#include "cpu/simd/bfloat/tile_engine.h"
#include "cpu/simd/bfloat/vector_engine.h"
#endif

namespace tilewise::cpu {

#ifdef __aarch64__
constinit const GemmKernel mmla_bfloat_gemm{
    .name = "bf16_mmla",
    .format = GemmFormat::bf16,
    .lanes = lanes,
    .tile_rows = MmlaEngine::tile_rows,
    .panel_width = chunk_side,
    .depth_step = chunk_side,
    .speed = 4,
    .floats = {pack_quads, stage_quads, multiply_bfloats<MmlaEngine>}};
#else
constinit const GemmKernel avx512_bfloat_gemm = bfloat_gemm_kernel<VectorEngine>("bf16");
constinit const GemmKernel amx_bfloat_gemm = bfloat_gemm_kernel<TileEngine>("bf16_amx");
#endif

}  // namespace tilewise::cpu
