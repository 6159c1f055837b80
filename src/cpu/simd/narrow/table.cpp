// Compiled once for each way of multiplying bytes. The build names the table and its product.
#include "cpu/simd/narrow/integers.h"
#include "cpu/simd/narrow/quantize.h"

#ifndef TILEWISE_ONLY_GEMM
#include "cpu/simd/narrow/floats.h"
#endif

namespace tilewise::cpu {

constinit const NarrowKernels TILEWISE_NARROW_TABLE{
    .integer_name = "narrow_" TILEWISE_INTEGER_GEMM,
    .panel_width = narrow_width,
    .tile_rows = byte_tile_rows,
    .quantize_blocks = quantize_blocks,
    .quantize_row = quantize_row,
    .multiply_bytes = multiply_bytes,
#ifndef TILEWISE_ONLY_GEMM
    .multiply_floats = multiply_floats<>,
    .unpack = unpack_panel,
#endif
};

}  // namespace tilewise::cpu
