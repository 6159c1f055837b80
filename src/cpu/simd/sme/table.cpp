// Compiled once, for NEON, wherever streaming.cpp is. Speeds are those at 512 bits.
#include "cpu/simd/sme/floats.h"
#include "cpu/simd/sme/integers.h"

namespace tilewise::cpu {

constinit const GemmKernel sme_gemm{
    .name = "sme",
    .format = GemmFormat::f32_outer,
    .lanes = lanes,
    .tile_rows = chunk_side,
    .panel_width = chunk_side,
    .depth_step = chunk_side,
    .speed = 16,
    .uses_tile_unit = true,
    .floats = {pack_outer_panel<float>, stage_transposed<float>, multiply_outer_floats}};

constinit const GemmKernel sme_f16_gemm{
    .name = "f16_sme",
    .format = GemmFormat::f16,
    .lanes = lanes,
    .tile_rows = chunk_side,
    .panel_width = chunk_side,
    .depth_step = chunk_side,
    .speed = 32,
    .uses_tile_unit = true,
    .floats = {pack_outer_panel<Half>, stage_transposed<Half>, multiply_outer_halves}};

constinit const GemmKernel sme_integer_gemm{
    .name = "gemm_sme",
    .format = integer_format,
    .lanes = lanes,
    .tile_rows = outer_tile_rows,
    .panel_width = sme_panel_width,
    .depth_step = sme_word_step * word_values,
    .speed = 64,
    .uses_tile_unit = true,
    .integers = {.stage = stage_runs, .multiply = multiply_outer_bytes, .needs_spare = true}};

}  // namespace tilewise::cpu
