// Compiled once for each instruction set. The build names the table and the target to expect.
#include "cpu/simd/attention.h"
#include "cpu/simd/boxes.h"
#include "cpu/simd/copy.h"
#include "cpu/simd/correlation.h"
#include "cpu/simd/depthwise.h"
#include "cpu/simd/dot_products.h"
#include "cpu/simd/gemm.h"
#include "cpu/simd/gemm_kernel.h"
#include "cpu/simd/halves.h"
#include "cpu/simd/map.h"
#include "cpu/simd/recurrent.h"
#include "cpu/simd/reduce.h"
#include "cpu/simd/rotary.h"
#include "cpu/simd/softmax.h"
#include "cpu/simd/stream.h"
#include "cpu/simd/winograd.h"

static_assert((HWY_TARGET & (TILEWISE_HIGHWAY_TARGETS)) != 0,
              "Highway did not take the instruction set that this copy is for");

namespace tilewise::cpu {

extern const TypedKernels TILEWISE_TYPED_TABLE;
extern const VisionKernels TILEWISE_VISION_TABLE;

constinit const GemmKernel TILEWISE_GEMM{.name = "gemm",
                                         .format = GemmFormat::f32,
                                         .lanes = lanes,
                                         .tile_rows = tile_rows,
                                         .panel_width = panel_width,
                                         .depth_step = 1,
                                         .speed = 1,
                                         .floats = {.multiply = multiply_matrices<>}};

#ifdef __aarch64__
constinit const GemmKernel in_order_gemm{.name = "gemm",
                                         .format = GemmFormat::f32,
                                         .lanes = lanes,
                                         .tile_rows = tile_rows,
                                         .panel_width = panel_width,
                                         .depth_step = 1,
                                         .speed = 1,
                                         .floats = {.multiply = multiply_matrices<true>}};
#endif

constinit const GemmKernel TILEWISE_DOT_GEMM{.name = "dot",
                                             .format = GemmFormat::f32_dot,
                                             .lanes = lanes,
                                             .tile_rows = tile_rows,
                                             .panel_width = panel_width,
                                             .depth_step = 1,
                                             .speed = 1,
                                             .floats = {.multiply = dot_products}};

constinit const Kernels TILEWISE_TABLE{
    .lanes = lanes,
    .tile_rows = tile_rows,
    .panel_width = panel_width,
    .typed = &TILEWISE_TYPED_TABLE,
    .vision = &TILEWISE_VISION_TABLE,
    .gemm = multiply_matrices<>,
    .finish_rows = finish_rows,
    .winograd_input = transform_input_tile,
    .winograd_output = transform_output_tile,
    .winograd_filter = transform_filters,
    .exceeds_energy = exceeds_energy,
    .are_zeros = are_zeros,
    .depthwise = depthwise_row,
    .correlate = correlate,
    .reduce = reduce_pixels,
    .reduce_run = reduce_run,
    .find = find_value,
    .map = map_matrix,
    .interleave = interleave,
    .softmax = softmax_row,
    .softmax_columns = softmax_columns,
    .layer_norm = layer_norm_row,
    .attend_panel = attend_panel<>,
    .update_softmax = update_softmax,
    .attend_row = attend_row,
    .read_mask = read_mask,
    .rotate = rotate_row,
    .strip_product = strip_product,
    .recurrent_gates = recurrent_gates,
    .overlaps_any = overlaps_any,
    .copy_matrix = copy_matrix,
    .widen = widen_rows,
    .stream = stream_rows,
    .finish_stream = finish_stream,
    .requantize = requantize,
    .multiply_add_burst = multiply_add_burst,
};

}  // namespace tilewise::cpu
