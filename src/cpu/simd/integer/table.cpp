// Compiled once for each way of multiplying bytes. The build names the table and its product.
#include "cpu/simd/integer/gemm.h"

#ifndef TILEWISE_ONLY_GEMM
#include "cpu/simd/integer/map.h"
#include "cpu/simd/integer/winograd.h"
#endif

namespace tilewise::cpu {

constinit const GemmKernel TILEWISE_INTEGER_PRODUCT{
    .name = TILEWISE_INTEGER_GEMM,
    .format = integer_format,
    .lanes = lanes,
    .tile_rows = tile_rows,
    .panel_width = panel_width,
    .depth_step = word_step * word_values,
    .speed = speed,
    .uses_tile_unit = uses_tile_unit,
    .integers = {stage_runs, multiply_integers, column_words}};

#ifndef TILEWISE_ONLY_GEMM
constinit const IntegerKernels TILEWISE_INTEGER_TABLE{
    .product = &TILEWISE_INTEGER_PRODUCT,
    .winograd_input = transform_byte_tile,
    .winograd_output = store_sum_tile,
    .centre = centre_pixels,
    .store = store_pixels,
    .pool = pool_bytes,
    .combine = combine_bytes,
    .quantize = quantize_floats,
    .dequantize = dequantize_bytes,
};
#endif

}  // namespace tilewise::cpu
