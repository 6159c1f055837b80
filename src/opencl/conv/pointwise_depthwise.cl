// A 1 x 1 convolution and the depthwise one after it, with a TAPS x TAPS kernel. A work-group
// computes a tile of pixels in COLUMNS channels. It takes the region under that tile, of at most
// ROWS pixels, through the GEMM's portable loop, and leaves the result in local memory.
//
// With SQUEEZES, it also does the work of squeeze.cl on that result.
#include "opencl/conv/dense_layer.clh"
#include "opencl/conv/gemm_portable.clh"
#include "opencl/conv/gemm_slices.clh"

// In quads. A work-item keeps to one quad of the channels, once the GEMM is done.
#define REGION (ROWS * COLUMN_VECTORS)
#define TAPS_AT LARGER(LOOP_QUADS, SLICES* REGION)
#define TAP_QUADS (TAPS * TAPS * COLUMN_VECTORS)

INLINE float4 activate_quad(float4 values, Activation activation) {
  float four[4];
  spread(values, four);
  activate_all(four, 4, activation);
  return quad_from(four);
}

/// Leaves the first convolution's output at the start of local memory, as [pixel][channel].
INLINE void finish_region(float4 sums[ITEM_ROWS][ITEM_QUADS], ItemPosition position, float4 bias,
                          Activation activation, local float4* memory) {
  UNROLLED for (int i = 0; i < ITEM_ROWS; ++i) {
    memory[position.slice * REGION + row_in_tile(position, i) * COLUMN_VECTORS + position.across] =
        sums[i][0];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLLED for (int turn = 0; turn < REGION / ITEMS; ++turn) {
    local float4* first = memory + turn * ITEMS + get_local_id(0);
    float4 sum = *first;
    UNROLLED for (int slice = 1; slice < SLICES; ++slice) sum += first[slice * REGION];
    *first = activate_quad(sum + bias, activation);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}

/// Of the window that begins at `corner` in the region. What lies outside that is in the pads.
INLINE float4 sum_of_window(local const float4* region, Point size, Point corner,
                            local const float4* taps) {
  float4 sum = 0;
  UNROLLED for (int i = 0; i < TAPS * TAPS; ++i) {
    const int y = corner.y + i / TAPS;
    const int x = corner.x + i % TAPS;
    const bool exists = is_within(y, size.y) && is_within(x, size.x);
    const float4 value = exists ? region[(y * size.x + x) * COLUMN_VECTORS] : 0;
    sum = MULTIPLY_ADD(value, taps[i * COLUMN_VECTORS], sum);
  }
  return sum;
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void pointwise_depthwise(
    const PointwiseDepthwiseParameters p, IN(input), IN(weights), OUT(output), IN(first_bias),
    IN(second_bias), IN(taps), IN(hidden_weights), OUT(partials) OVERFLOW_FLAG) {
  local float4 memory[TAPS_AT + TAP_QUADS];
  OPEN_FLOATS(input, 0);
  OPEN_FLOATS(weights, 1);
  OPEN_FLOATS(output, 2);
  OPEN_FLOATS(first_bias, 3);
  OPEN_FLOATS(second_bias, 4);
  OPEN(const float4, taps);
  const Convolution* conv = &p.pointwise;
  const uint item = get_local_id(0);

  int image = get_group_id(0);
  const int first_column = take(&image, p.column_tiles) * COLUMNS;
  const int left = take(&image, p.tiles_across) * p.tile_width.value;
  const int top = take(&image, p.tiles_down) * p.tile_height;
  // At the image's edges the region moves inwards, so that all have one size.
  const Point size = {conv->only_part.height.value, conv->only_part.width.value};
  const Point origin = {clamp(top * p.stride - p.pad.y, 0, conv->size.y - size.y),
                        clamp(left * p.stride - p.pad.x, 0, conv->size.x - size.x)};

  // These loads are under way while the GEMM runs. Channels past the last repeat it.
  const int quad_index = item % COLUMN_VECTORS;
  const int wanted_channel = first_column + 4 * quad_index;
  const int channel = min(wanted_channel, conv->columns - 4);
  const int tap = min((int)item / COLUMN_VECTORS, TAPS * TAPS - 1);
  const float4 my_taps = taps[(tap * conv->columns + channel) / 4];
  const float4 first_shift = conv->epilogue.has_bias ? load_unaligned_quad(first_bias, channel) : 0;
  const float4 second_shift = p.epilogue.has_bias ? load_unaligned_quad(second_bias, channel) : 0;

  Source from = {.conv = conv,
                 .part = &conv->only_part,
                 .input = advanced(input, offset_of(conv->input, image, 0, origin.y, origin.x)),
                 .weights = weights};
  aim(&from, p.input_access, 0, size.y * size.x, first_column, 0);
  float4 sums[ITEM_ROWS][ITEM_QUADS] = {{0}};
  const ItemPosition position = position_of(item);
  sum_products(sums, &from, 0, conv->only_part.depth, memory, position);
  if (item < TAP_QUADS) memory[TAPS_AT + item] = my_taps;
  finish_region(sums, position, first_shift, conv->epilogue.activation, memory);

  const int pixels = wanted_channel < conv->columns ? p.tile_height * p.tile_width.value : 0;
  float4 total = 0;
  ROLLED for (int pixel = item / COLUMN_VECTORS; pixel < pixels; pixel += ITEMS / COLUMN_VECTORS) {
    int row = pixel;
    const int x = left + take(&row, p.tile_width);
    const int y = top + row;
    if (y >= p.output_size.y || x >= p.output_size.x) continue;
    const Point corner = {y * p.stride - p.pad.y - origin.y, x * p.stride - p.pad.x - origin.x};
    const float4 sum =
        sum_of_window(memory + quad_index, size, corner, memory + TAPS_AT + quad_index);
    const float4 result = activate_quad(sum + second_shift, p.epilogue.activation);
    total += result;
    const int offset = offset_of(p.output, image, channel, y, x);
    if (begins_vector(output, 4)) {
      store_quad(output, offset, result);
    } else {
      store_unaligned_quad(output, offset, result);
    }
  }
#if SQUEEZES
  OPEN(const float, hidden_weights);
  OPEN(float, partials);
  barrier(CLK_LOCAL_MEM_FENCE);
  store_partial_products(total * divide(1, p.output_size.y * p.output_size.x), COLUMN_VECTORS,
                         min(COLUMNS, conv->columns - first_column),
                         hidden_weights + first_column * p.hidden, p.hidden, partials, memory);
#endif
}
