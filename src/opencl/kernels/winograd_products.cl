// The middle stage of Winograd convolution: for each element of a tile, the product of the
// transformed tiles [tile][channel] with the transformed filters. A work-group has ROWS tiles,
// COLUMNS output channels and one element. The constants are those of gemm.cl.
//
// If one of those tiles is unsafe, the work-groups of all the elements convolve them directly
// instead, which needs no launch of its own. They share out the outputs of the tiles and, if there
// are enough of them, the depth too. The sum of `split` for an output at `position` in its tile
// then takes the place of element  split * outputs per tile + position.
#include "gemm_portable.h"
#include "gemm_slices.h"
#include "winograd.h"

INLINE bool is_any_set(global const uchar* flags, int count, local int* found) {
  bool is_set = false;
  for (int i = get_local_id(0); i < count; i += ITEMS) is_set |= flags[i];
  if (get_local_id(0) == 0) *found = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (is_set) atomic_or(found, 1);
  barrier(CLK_LOCAL_MEM_FENCE);
  return *found;
}

/// What a work-group multiplies. Its rows are counted from its first tile on.
typedef struct {
  Divisor rows_per_tile;
  int first_row;
  int rows;
  int first_element;
  int begin;  ///< along the depth
  int end;
} Share;

INLINE Window window_of_output(const WinogradProductsParameters* p, int tile, int position) {
  const Block block = block_of(&p->tiles, p->tile, tile, 0);
  const int x = block.corner.x + position % p->tile.x - p->direct.only_part.pad.x;
  const int y = block.corner.y + position / p->tile.x - p->direct.only_part.pad.y;
  return (Window){offset_of(p->direct.input, block.image, 0, y, x), {y, x}};
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void winograd_products(
    const WinogradProductsParameters p, IN(input), IN(weights), IN(elements), IN(filters),
    IN(is_unsafe), OUT(products), OUT(is_direct)) {
  local float4 memory[LARGER(LOOP_QUADS, SLICE_QUADS)] __attribute__((aligned(128)));
  local int found;
  OPEN_FLOATS(input, 0);
  OPEN_FLOATS(weights, 1);
  OPEN_FLOATS(elements, 2);
  OPEN_FLOATS(filters, 3);
  OPEN(const uchar, is_unsafe);
  OPEN(float, products);
  OPEN(uchar, is_direct);
  const uint item = get_local_id(0);
  const int columns = p.direct.weight_stride;

  // Work-groups that read the same tiles run side by side.
  int element = get_group_id(0);
  const int first_column = take(&element, p.column_tiles) * COLUMNS;
  const int first_tile = take(&element, p.row_tiles) * ROWS;
  const int tiles = min(ROWS, p.tiles.stored.count - first_tile);
  const bool direct = is_any_set(is_unsafe + first_tile * p.chunks, tiles * p.chunks, &found);
  if (element == 0 && first_column == 0) {
    for (int i = item; i < tiles; i += ITEMS) is_direct[first_tile + i] = direct;
  }

  Part part = p.direct.only_part;
  Source from = {.conv = &p.direct, .part = &part};
  Share share;
  if (direct) {
    int split = element;
    const int first_row = take(&split, p.tile_outputs) * ROWS;
    const int outputs = p.tile_outputs.value;
    if (split >= p.splits || first_row >= tiles * outputs) return;
    const int begin = split * p.split_depth;
    share = (Share){p.tile_outputs,  first_row, tiles * outputs,
                    split * outputs, begin,     min(begin + p.split_depth, part.depth)};
    from.input = input;
    from.weights = weights;
    from.access = begins_vector(input, VECTOR) ? p.input_access : by_element;
    UNROLLED for (int i = 0; i < INPUT_LOADS; ++i) {
      int tile = min(first_row + fetched_row(i), share.rows - 1);
      const int position = take(&tile, p.tile_outputs);
      set_window(&from, i, window_of_output(&p, first_tile + tile, position));
    }
  } else {
    part.depth = p.channels;
    share = (Share){{1, 0, 0}, 0, tiles, element, 0, p.channels};
    from.input = advanced(elements, (element * p.tiles.stored.count + first_tile) * p.channels);
    from.weights = advanced(filters, element * p.filter_stride);
    from.access = by_vector_of_pixel;
    UNROLLED for (int i = 0; i < INPUT_LOADS; ++i) {
      set_window(&from, i, (Window){min(fetched_row(i), tiles - 1) * p.channels});
    }
  }
  aim_at_weights(&from, first_column, share.begin);

  // Each pass sums from zero, and is added to those before it.
  const Seat seat = seat_of(item);
  int k = share.begin;
  do {
    float4 sums[ITEM_ROWS][ITEM_QUADS] = {{0}};
    sum_products(sums, &from, k, min(k + p.pass_depth, share.end), memory, seat);
#if SLICES > 1
    join_slices(sums, memory, item);
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    UNROLLED for (int i = 0; i < ITEM_ROWS; ++i) {
      int tile = share.first_row + row_in_tile(seat, i);
      const bool is_mine = seat.slice == 0 && tile < share.rows;
      const int stored_element = share.first_element + take(&tile, share.rows_per_tile);
      const uint row = (uint)stored_element * p.tiles.stored.count + first_tile + tile;
      UNROLLED for (int j = 0; j < ITEM_QUADS; ++j) {
        const int column = first_column + column_in_tile(seat, j);
        if (!is_mine || column >= columns) continue;
        global float4* product = (global float4*)(products + (row * columns + column));
        *product = k == share.begin ? sums[i][j] : *product + sums[i][j];
      }
    }
    k += p.pass_depth;
  } while (k < share.end);
}
