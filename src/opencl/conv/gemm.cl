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
//
// The weights are packed as [depth][columns], and filled up with zeros to whole steps and vectors.
#include "opencl/conv/gemm_source.clh"

// Each defines position_of(), row_in_tile(), column_in_tile(), sum_products() and LOOP_QUADS.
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

// After the main loop, local memory holds the sums of the slices. The portable loop is short of
// registers, and has the Pixels worked out before it. That for tensor cores may take all of local
// memory, and has them worked out afterwards.
#define PIXELS_AT (STAGES > 0 ? SLICE_QUADS : LARGER(LOOP_QUADS, SLICE_QUADS))
#define LOCAL_QUADS LARGER(LOOP_QUADS, PIXELS_AT + ROWS / 2)

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void gemm(const GemmParameters p,
                                                                    IN(input), IN(weights),
                                                                    OUT(output), IN(residual),
                                                                    IN(bias),
                                                                    IN(parts) OVERFLOW_FLAG) {
  // Copies to local memory lose half of their speed where they straddle its lines.
  local float4 memory[LOCAL_QUADS] __attribute__((aligned(WARPGROUPS ? 1024 : 128)));
  local Pixels* pixels = (local Pixels*)(memory + PIXELS_AT);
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
  const int rows = conv->images * part.height.value * part.width.value;
  const int begin = split * p.split_depth;
  const int end = min(begin + p.split_depth, part.depth);
  if (STAGES == 0) locate(pixels, conv, &part, first_row, rows);

  Source from = {.conv = conv,
                 .part = &part,
                 .input = advanced(input, batch.of[of_input]),
                 .weights = advanced(weights, batch.of[of_weights])};
  aim(&from, p.input_access, first_row, rows, first_column, begin);

  float4 sums[ITEM_ROWS][ITEM_QUADS] = {{0}};
  const ItemPosition position = position_of(item);
  sum_products(sums, &from, begin, end, memory, position);
  if (STAGES > 0) locate(pixels, conv, &part, first_row, rows);
#if SLICES > 1
  join_slices(sums, memory, item);
  if (position.slice > 0) return;
#elif STAGES > 0
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
#if SPLITS_FLOATS
  const Floats matrix = advanced(weights, batch.of[of_weights]);
  const SplitTile tile = {conv,
                          &part,
                          from.input,
                          advanced(matrix, part.first_depth * conv->weight_stride),
                          advanced(matrix, (p.factor_row + part_index) * conv->weight_stride),
                          first_row,
                          rows,
                          first_column,
                          begin,
                          end};
  finish_split_sums(sums, &tile, position);
#endif

  const Target to = {.conv = conv,
                     .pixels = pixels,
                     .rows = rows - first_row,
                     .first_column = first_column,
                     .output = advanced(output, batch.of[of_output] + split * p.split_stride),
                     .residual = advanced(residual, batch.of[of_residual]),
                     .bias = advanced(bias, batch.of[of_bias])};
  if (p.output_has_quads && begins_vector(to.output, 4) && begins_vector(to.residual, 4)) {
    store_vectors(sums, &to, position);
  } else {
    store_singly(sums, &to, position);
  }
}
