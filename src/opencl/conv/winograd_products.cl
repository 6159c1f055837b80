// The middle stage of Winograd convolution: for each element of a tile, the product of the
// transformed tiles [tile][channel] with the transformed filters. A work-group has ROWS tiles,
// COLUMNS output channels and one element. The constants are those of gemm.cl, and HAS_PASSES: the
// channels are summed in several passes, which costs registers.
//
// If one of those tiles is unsafe, the work-groups of all the elements convolve them directly
// instead, which needs no launch of its own. They share out the outputs of the tiles and, if there
// are enough of them, the depth too. The sum of `split` for an output at `position` in its tile
// then takes the place of element  split * outputs per tile + position.
#include "opencl/conv/gemm_portable.clh"
#include "opencl/conv/gemm_slices.clh"
#include "opencl/conv/winograd.clh"

/// The tiles and output channels of a work-group.
typedef struct {
  int first_tile;
  int tiles;
  int first_column;
  int element;
} Share;

/// Its rows of products. Row r is for element  first_element + r % per_tile  of tile r / per_tile.
typedef struct {
  Divisor per_tile;
  int first;
  int end;
  int first_element;
} Rows;

INLINE void store_sums(float4 sums[ITEM_ROWS][ITEM_QUADS], const WinogradProductsParameters* p,
                       Share share, Rows rows, bool adds, global float* products,
                       local float4* memory) {
#if SLICES > 1
  join_slices(sums, memory, get_local_id(0));
#endif
  const ItemPosition position = position_of(get_local_id(0));
  const int columns = p->direct.weight_stride;
  UNROLLED for (int i = 0; i < ITEM_ROWS; ++i) {
    int tile = rows.first + row_in_tile(position, i);
    const bool is_mine = position.slice == 0 && tile < rows.end;
    const uint element = rows.first_element + take(&tile, rows.per_tile);
    const uint row = element * p->tiles.stored.count + share.first_tile + tile;
    UNROLLED for (int j = 0; j < ITEM_QUADS; ++j) {
      const int column = share.first_column + column_in_tile(position, j);
      if (!is_mine || column >= columns) continue;
      global float4* product = (global float4*)(products + (row * columns + column));
      *product = adds ? *product + sums[i][j] : sums[i][j];
    }
  }
}

INLINE Window window_of_output(const WinogradProductsParameters* p, int tile, int position) {
  const Block block = block_of(&p->tiles, p->tile, tile, 0);
  const int x = block.corner.x + position % p->tile.x - p->direct.only_part.pad.x;
  const int y = block.corner.y + position / p->tile.x - p->direct.only_part.pad.y;
  return (Window){offset_of(p->direct.input, block.image, 0, y, x), {y, x}};
}

INLINE void convolve_directly(const WinogradProductsParameters p, Share share, Floats input,
                              Floats weights, global float* products, local float4* memory) {
  int split = share.element;
  const int first_row = take(&split, p.tile_outputs) * ROWS;
  const int outputs = p.tile_outputs.value;
  const Rows rows = {p.tile_outputs, first_row, share.tiles * outputs, split * outputs};
  if (split >= p.splits || rows.first >= rows.end) return;

  Source from = {&p.direct, &p.direct.only_part, input, weights,
                 begins_vector(input, VECTOR) ? p.input_access : by_element};
  UNROLLED for (int i = 0; i < INPUT_LOADS; ++i) {
    int tile = min(rows.first + fetched_row(i), rows.end - 1);
    const int position = take(&tile, p.tile_outputs);
    set_window(&from, i, window_of_output(&p, share.first_tile + tile, position));
  }
  const int begin = split * p.split_depth;
  const int end = min(begin + p.split_depth, p.direct.only_part.depth);
  aim_at_weights(&from, share.first_column, begin);
  float4 sums[ITEM_ROWS][ITEM_QUADS] = {{0}};
  sum_products(sums, &from, begin, end, memory, position_of(get_local_id(0)));
  store_sums(sums, &p, share, rows, false, products, memory);
  // Or the optimiser merges the last store with that of the other path, and PoCL 3.1 then lets
  // work-item 0 decide for all whether it is in bounds.
  barrier(CLK_LOCAL_MEM_FENCE);
}

/// Gives each of the work-group's tiles a byte of `verdicts`, which is 0 if all its chunks are
/// safe.
INLINE void gather_verdicts(local uint* verdicts, global const uchar* is_unsafe, int chunks,
                            Share share) {
  for (int row = get_local_id(0); row < ROWS; row += ITEMS) {
    const int tile = share.first_tile + min(row, share.tiles - 1);
    uchar verdict = 0;
    for (int chunk = 0; chunk < chunks; ++chunk) verdict |= is_unsafe[tile * chunks + chunk];
    ((local uchar*)verdicts)[row] = verdict;
  }
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void winograd_products(
    const WinogradProductsParameters p, IN(input), IN(weights), IN(elements), IN(filters),
    IN(is_unsafe), OUT(products), OUT(is_direct) OVERFLOW_FLAG) {
  local float4 memory[LARGER(LOOP_QUADS, SLICE_QUADS)] __attribute__((aligned(128)));
  local uint verdicts[ROWS / 4] __attribute__((aligned(16)));
  OPEN_FLOATS(input, 0);
  OPEN_FLOATS(weights, 1);
  OPEN_FLOATS(elements, 2);
  OPEN_FLOATS(filters, 3);
  OPEN(const uchar, is_unsafe);
  OPEN(float, products);
  OPEN(uchar, is_direct);
  const uint item = get_local_id(0);

  // Work-groups that read the same tiles run side by side.
  int element = get_group_id(0);
  const int first_column = take(&element, p.column_tiles) * COLUMNS;
  const int first_tile = take(&element, p.row_tiles) * ROWS;
  const Share share = {first_tile, min(ROWS, p.tiles.stored.count - first_tile), first_column,
                       element};

  const Part part = {.depth = p.channels};
  Source from = {&p.direct, &part,
                 advanced(elements, (element * p.tiles.stored.count + first_tile) * p.channels),
                 advanced(filters, element * p.filter_stride), by_vector_of_pixel};
  UNROLLED for (int i = 0; i < INPUT_LOADS; ++i) {
    set_window(&from, i, (Window){min(fetched_row(i), share.tiles - 1) * p.channels});
  }
  aim_at_weights(&from, first_column, 0);

  // The verdicts arrive together with the first step, so safe tiles do not wait for them.
  Fetched fetched = {{0}};
  fetch(&fetched, &from, 0);
  gather_verdicts(verdicts, is_unsafe, p.chunks, share);
  stash(memory, &fetched, &from);
  barrier(CLK_LOCAL_MEM_FENCE);
  uint any_unsafe = 0;
  UNROLLED for (int i = 0; i < ROWS / 4; ++i) any_unsafe |= verdicts[i];
  if (element == 0 && first_column == 0) {
    for (int i = item; i < share.tiles; i += ITEMS) is_direct[first_tile + i] = any_unsafe != 0;
  }
  if (any_unsafe != 0) {
    convolve_directly(p, share, input, weights, products, memory);
    return;
  }

  const Rows rows = {{1, 0, 0}, 0, share.tiles, element};
  float4 sums[ITEM_ROWS][ITEM_QUADS] = {{0}};
  sum_steps(sums, &fetched, &from, 0, min(p.pass_depth, p.channels), memory, position_of(item));
  store_sums(sums, &p, share, rows, false, products, memory);
#if HAS_PASSES
  // Each further pass sums from zero, and is added to those before it.
  for (int k = p.pass_depth; k < p.channels; k += p.pass_depth) {
    float4 more[ITEM_ROWS][ITEM_QUADS] = {{0}};
    barrier(CLK_LOCAL_MEM_FENCE);
    sum_products(more, &from, k, min(k + p.pass_depth, p.channels), memory, position_of(item));
    store_sums(more, &p, share, rows, true, products, memory);
  }
#endif
}
