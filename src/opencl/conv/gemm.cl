// Convolution as a matrix product whose left side is never formed. A row is an output pixel, a
// column an output channel, and the depth runs over (tap, input channel). A MatMul is the case of
// one tap.
//
// A work-group computes ROWS x COLUMNS outputs, DEPTH at a time, and each work-item sums ITEM_ROWS
// x ITEM_COLUMNS of them. Small tiles have too few such work-items to hide latency, so SLICES sets
// of them share out the depth.
//
// With STAGES of 0 it has the portable main loop, and else one for tensor cores: for float16 or,
// with SPLITS_FLOATS, for float32. There, GATHERS says that the input has no vectors, and
// WARPGROUPS that the loop is that for Hopper. It is then the work-groups to fit in a compute unit.
// With NORMALIZES, its loop for float16 also does what is left of a LayerNorm of the input.
// With POOLS, any loop for tensor cores stores only the largest of each 2 x 2 outputs.
//
// The weights are packed as [depth][columns], and filled up with zeros to whole steps and vectors.
#include "opencl/conv/gemm_source.clh"

// Each defines position_of(), row_in_tile(), column_in_tile(), sum_products() and LOOP_QUADS. Those
// for tensor cores also have start_ring(), which begins to fetch the first steps.
#if STAGES > 0
#include "opencl/conv/gemm_ring.clh"
#if SPLITS_FLOATS
#include "opencl/conv/gemm_split_input.clh"
#include "opencl/conv/gemm_split_sums.clh"
#endif
#if WARPGROUPS
#include "opencl/conv/gemm_warpgroups.clh"
#elif SPLITS_FLOATS
#include "opencl/conv/gemm_split.clh"
#else
#include "opencl/conv/gemm_tensor_cores.clh"
#endif
#else
#include "opencl/conv/gemm_portable.clh"
#endif

#include "opencl/conv/gemm_slices.clh"
#include "opencl/conv/gemm_store.clh"
#if STAGES > 0
#include "opencl/conv/gemm_prefetch.clh"
#endif
#if NORMALIZES
#include "opencl/conv/gemm_row_norm.clh"
#endif
#if POOLS
#include "opencl/conv/gemm_pool.clh"
#endif

// After the main loop, local memory holds the sums of the slices.
#define PIXELS_AT LARGER(LOOP_QUADS, SLICE_QUADS)
#define LOCAL_QUADS (PIXELS_AT + (STAGES > 0 ? 0 : ROWS / 2))

/// On Hopper's smaller tiles, sums begin from the bias and the residual, whose loads then overlap
/// those of the first step. The others are short of registers, or scale their sums, or would lose
/// digits of float32.
#define ADDS_FIRST \
  (WARPGROUPS > 1 && !SPLITS_FLOATS && !NORMALIZES && !POOLS && !GATHERS && (HALVES & 4))

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void gemm(const GemmParameters p,
                                                                    IN(input), IN(weights),
                                                                    OUT(output), IN(residual),
                                                                    IN(bias),
                                                                    IN(parts) OVERFLOW_FLAG) {
  // Copies to local memory lose half of their speed where they straddle its lines.
  local float4 memory[LOCAL_QUADS] __attribute__((aligned(WARPGROUPS ? 1024 : 128)));
  local Pixel* pixels = (local Pixel*)(memory + PIXELS_AT);
  OPEN_FLOATS(input, 0);
  OPEN_FLOATS(weights, 1);
  OPEN_FLOATS(output, 2);
  OPEN_FLOATS(residual, 3);
  OPEN_FLOATS(bias, 4);
  OPEN(const Part, parts);
  const Convolution* conv = &p.conv;
  const uint item = get_local_id(0);

  // Work-groups that read the same input run side by side.
  int group = get_group_id(0);
  const int first_column = take(&group, p.column_tiles) * COLUMNS;
  const int part_index = take(&group, conv->parts);
  const int first_row = take(&group, p.row_tiles) * ROWS;
  const int split = take(&group, p.splits);
  const Offsets batch = offsets_at(&p.batches, group);
  Part part = conv->only_part;
  if (conv->parts.value > 1) part = parts[part_index];
  const int rows = row_count(conv, &part);
  const int begin = split * p.split_depth;
  const int end = min(begin + p.split_depth, part.depth);
  const Target to = {.conv = conv,
                     .part = &part,
                     .first_row = first_row,
                     .rows = rows - first_row,
                     .first_column = first_column,
                     .output = advanced(output, batch.of[of_output] + split * p.split_stride),
                     .residual = advanced(residual, batch.of[of_residual]),
                     .bias = advanced(bias, batch.of[of_bias]),
                     .pixels = pixels};
  const bool has_vectors =
      p.output_has_quads && begins_vector(to.output, 4) && begins_vector(to.residual, 4);
  if (STAGES == 0) list_pixels(pixels, &to);

  const Floats matrix = advanced(weights, batch.of[of_weights]);
  const Floats factors = {advanced(matrix, (p.factor_row + part_index) * conv->weight_stride).bytes,
                          false};
  Source from = {
      .conv = conv, .part = &part, .input = advanced(input, batch.of[of_input]), .weights = matrix};
  aim(&from, p.input_access, first_row, rows, first_column, begin);

  float4 sums[ITEM_ROWS][ITEM_QUADS] = {{0}};
  const ItemPosition position = position_of(item);
#if STAGES > 0
  start_ring(&from, begin, end, memory);
  if (!ADDS_FIRST && has_vectors) prefetch_addends(&to);
  if ((SPLITS_FLOATS || NORMALIZES) && first_row == 0) prefetch_columns(factors, &to, item, ITEMS);
#endif
  if (ADDS_FIRST && has_vectors && position.slice == 0) add_bias_and_residual(sums, &to, position);
  sum_products(sums, &from, begin, end, memory, position);
#if SLICES > 1
  join_slices(sums, memory, item);
  if (position.slice > 0) return;
#endif
#if SPLITS_FLOATS
  const SplitTile tile = {
      conv,    &part,     from.input, advanced(matrix, part.first_depth * conv->weight_stride),
      factors, first_row, rows,       first_column,
      begin,   end};
  finish_split_sums(sums, &tile, position);
#elif NORMALIZES
  const NormalizedTile tile = {&from, matrix, factors, p.norm};
  normalize_rows(sums, &tile, &to, position);
#endif

#if POOLS
  store_maxima(sums, &to, position);
#else
  if (has_vectors) {
    if (!ADDS_FIRST) add_bias_and_residual(sums, &to, position);
    store_vectors(sums, &to, position);
  } else {
    store_singly(sums, &to, position);
  }
#endif
}
