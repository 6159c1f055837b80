// Compiled once, for Arm's half-precision arithmetic.
#include "cpu/simd/float16/depthwise.h"
#include "cpu/simd/float16/gemm.h"
#include "cpu/simd/float16/operands.h"
#include "cpu/simd/float16/pool.h"

namespace tilewise::cpu {
namespace {

TILEWISE_KERNEL void round_rows(const RoundedRows& arguments) {
  const RoundedRows job = arguments;  // a copy, which no store can alias
  for (int64_t row = 0; row < job.rows; ++row) {
    const float* source = job.source + row * job.columns;
    Half* target = reinterpret_cast<Half*>(job.target) + row * job.target_stride;
    for (int64_t i = 0; i < job.columns; i += chunk_side) {
      const LineAccess access(smaller(chunk_side, job.columns - i));
      access.store(access.load(source + i), target + i);
    }
  }
}

}  // namespace

constinit const GemmKernel neon_f16_gemm{
    .name = "f16",
    .format = GemmFormat::f16,
    .lanes = lanes,
    .tile_rows = half_tile_rows,
    .panel_width = chunk_side,
    .depth_step = chunk_side,
    .speed = 2,
    .floats = {pack_half_panel, stage_halves, multiply_halves}};

constinit const Float16Kernels neon_f16_kernels{.product = &neon_f16_gemm,
                                                .depthwise = depthwise_halves,
                                                .pool = pool_halves,
                                                .round = round_rows};

}  // namespace tilewise::cpu
