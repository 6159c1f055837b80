// Compiled once for each way of multiplying bytes. The build names the table and its product.
#include "cpu/simd/narrow/integers.h"
#include "cpu/simd/narrow/quantize.h"

#ifdef __AMX_INT8__
#include "cpu/simd/narrow/amx.h"
#endif
#ifndef TILEWISE_ONLY_GEMM
#include "cpu/simd/narrow/floats.h"
#endif

namespace tilewise::cpu {

#ifdef __AMX_INT8__
constexpr int product_rows = widest_byte_tile;
constexpr auto byte_product = multiply_bytes_in_tiles;
#else
constexpr int product_rows = byte_tile_rows;
constexpr auto byte_product = multiply_bytes;
#endif

constinit const NarrowKernels TILEWISE_NARROW_TABLE{
    .integer_name = "narrow_" TILEWISE_INTEGER_GEMM,
    .panel_width = narrow_width,
    .tile_rows = product_rows,
    .quantize_blocks = quantize_blocks,
    .quantize_row = quantize_row,
    .multiply_bytes = byte_product,
#ifndef TILEWISE_ONLY_GEMM
    .multiply_floats = multiply_floats<>,
    .unpack = unpack_panel,
#endif
};

}  // namespace tilewise::cpu
