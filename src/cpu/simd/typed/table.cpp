// Compiled once for each instruction set. The build names the table.
#include "cpu/simd/typed/cast.h"
#include "cpu/simd/typed/elementwise.h"
#include "cpu/simd/typed/fixed_point.h"
#include "cpu/simd/typed/indexing.h"
#include "cpu/simd/typed/product.h"
#include "cpu/simd/typed/ranking.h"
#include "cpu/simd/typed/reduce.h"
#include "cpu/simd/typed/resample.h"

namespace tilewise::cpu {

extern const TypedKernels TILEWISE_TYPED_TABLE;

constinit const TypedKernels TILEWISE_TYPED_TABLE{
    .unary = unary_loop,
    .binary = binary_loop,
    .cast = cast_loop,
    .quantize_words = quantize_words,
    .rescale = rescale,
    .add_fixed_point_tap = add_fixed_point_tap,
    .where = where_loop,
    .fold = fold_kernel,
    .sum_narrow = sum_narrow,
    .scan = scan_kernel,
    .product = product_kernel,
    .look_up_int32 = look_up<int32_t>,
    .look_up_int64 = look_up<int64_t>,
    .gather = moving_kernel<true>,
    .scatter = moving_kernel<false>,
    .scatter_joining = joining_kernel,
    .shuffle_bytes = shuffle_bytes,
    .rank_keys = key_kernel,
    .first_above = first_above,
    .first_largest = first_largest,
    .enter = enter_keys,
    .floats = {lanes_of<float>, blend_lines, resample_line},
    .doubles = {lanes_of<double>, blend_lines, resample_line},
};

}  // namespace tilewise::cpu
