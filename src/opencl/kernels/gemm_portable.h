// The GEMM's main loop for any device. While a work-group multiplies one pair of tiles in local
// memory, which holds float32, the next pair is on its way into registers. A work-item's sums lie
// in blocks of 4 x 4 that are spread evenly over the tile, so that neighbours read neighbouring
// vectors.
#include "gemm_source.h"

// The input tile is stored transposed. After every four of its lines comes a gap, which sends the
// stores of neighbouring work-items to different banks. These are all in quads.
#define GAP (DEPTH_VECTORS >= 8 ? 1 : 8 / DEPTH_VECTORS)
#define INPUT_LINE(k) ((k) * (ROWS / 4) + (k) / 4 * GAP)
#define INPUT_TILE INPUT_LINE(DEPTH)
#define TILE_PAIR (INPUT_TILE + DEPTH * COLUMN_VECTORS)
#define LOOP_QUADS (2 * TILE_PAIR)

/// Each four neighbours form a 2 x 2 block, which halves what a GPU reads from local memory.
INLINE Seat seat_of(uint item) {
  const uint pair = DOWN > 1 ? 2 : 1;
  const uint place = item % (DOWN * ACROSS);
  return (Seat){place / (pair * ACROSS) * pair + place % pair, place / pair % ACROSS,
                item / (DOWN * ACROSS)};
}

INLINE int row_in_tile(Seat seat, int i) { return (i / 4 * DOWN + seat.down) * 4 + i % 4; }
INLINE int column_in_tile(Seat seat, int j) { return (j * ACROSS + seat.across) * 4; }

/// Halves are not converted yet, since that would have to wait for them.
typedef struct {
  QuadBits input[INPUT_LOADS];
  QuadBits weights[WEIGHT_LOADS];
} Fetched;

/// The depths from k to k + 3 of each window.
INLINE void fetch_input(QuadBits* quads, const Source* from, int k) {
  const Window* windows = from->windows;
  if (from->access == by_vector_of_pixel) {
    UNROLLED for (int i = 0; i < INPUT_LOADS; ++i) {
      quads[i] = k < from->part->depth ? read_quad(from->input, windows[i].offset + k) : 0;
    }
  } else if (from->access == by_vector_of_window) {
    const Tap tap = tap_of(from->conv, from->part, k);
    UNROLLED for (int i = 0; i < INPUT_LOADS; ++i) {
      const int offset = windows[i].offset + tap.offset;
      quads[i] = meets_image(from->conv, windows[i], tap) ? read_quad(from->input, offset) : 0;
    }
  } else {
    float4 values[INPUT_LOADS] = {0};
    UNROLLED for (int j = 0; j < 4; ++j) {
      const Tap tap = tap_of(from->conv, from->part, k + j);
      UNROLLED for (int i = 0; i < INPUT_LOADS; ++i) {
        const bool exists = meets_image(from->conv, windows[i], tap);
        const float value = exists ? load(from->input, windows[i].offset + tap.offset) : 0;
        values[i] = (float4)(values[i].s123, value);
      }
    }
    UNROLLED for (int i = 0; i < INPUT_LOADS; ++i) quads[i] = bits_of(from->input, values[i]);
  }
}

/// The step that begins at depth k. Steps must be fetched in order.
INLINE void fetch(Fetched* fetched, Source* from, int k) {
  fetch_input(fetched->input, from, k + (uint)get_local_id(0) % DEPTH_VECTORS * 4);
  const int stride = from->conv->weight_stride;
  UNROLLED for (int i = 0; i < WEIGHT_LOADS; ++i) {
    const int rows_on = i * (ITEMS / COLUMN_VECTORS);
    fetched->weights[i] = read_quad(from->weights, rows_on * stride);
  }
  from->weights = advanced(from->weights, DEPTH * stride);
}

INLINE void stash(local float4* tiles, const Fetched* fetched, const Source* from) {
  const uint item = get_local_id(0);
  UNROLLED for (int i = 0; i < INPUT_LOADS; ++i) {
    const int row = fetched_row(i);
    if (ROWS * DEPTH_VECTORS < ITEMS && row >= ROWS) break;
    local float* line = (local float*)(tiles + INPUT_LINE(item % DEPTH_VECTORS * 4)) + row;
    const float4 quad = values_of(from->input, fetched->input[i]);
    line[0 * ROWS] = quad.s0;
    line[1 * ROWS] = quad.s1;
    line[2 * ROWS] = quad.s2;
    line[3 * ROWS] = quad.s3;
  }
  UNROLLED for (int i = 0; i < WEIGHT_LOADS; ++i) {
    const int quad = item + i * ITEMS;
    if (DEPTH * COLUMN_VECTORS < ITEMS && quad >= DEPTH * COLUMN_VECTORS) break;
    tiles[INPUT_TILE + quad] = values_of(from->weights, fetched->weights[i]);
  }
}

INLINE void multiply(float4 sums[ITEM_ROWS][ITEM_QUADS], local const float4* tiles, Seat seat) {
  const int first = seat.slice * (DEPTH / SLICES);
  local const float4* inputs = tiles + INPUT_LINE(first) + seat.down;
  local const float4* weights = tiles + INPUT_TILE + first * COLUMN_VECTORS + seat.across;
  UNROLLED for (int k = 0; k < DEPTH / SLICES; ++k) {
    UNROLLED for (int i = 0; i < ITEM_ROWS; i += 4) {
      const float4 a = inputs[INPUT_LINE(k) + i / 4 * DOWN];
      UNROLLED for (int j = 0; j < ITEM_QUADS; ++j) {
        const float4 b = weights[k * COLUMN_VECTORS + j * ACROSS];
        sums[i + 0][j] = fma((float4)a.s0, b, sums[i + 0][j]);
        sums[i + 1][j] = fma((float4)a.s1, b, sums[i + 1][j]);
        sums[i + 2][j] = fma((float4)a.s2, b, sums[i + 2][j]);
        sums[i + 3][j] = fma((float4)a.s3, b, sums[i + 3][j]);
      }
    }
  }
}

/// The loop of sum_products(), once the work-group has stashed its first step and met at a barrier.
INLINE void sum_steps(float4 sums[ITEM_ROWS][ITEM_QUADS], Fetched* fetched, Source* from, int begin,
                      int end, local float4* memory, Seat seat) {
  int current = 0;  // where the pair of tiles to be multiplied lies
  for (int k = begin; k < end; k += DEPTH) {
    if (k + DEPTH < end) fetch(fetched, from, k + DEPTH);
    multiply(sums, memory + current, seat);
    // The last of these is needless, but with no branch its stores can mix with the products.
    current = TILE_PAIR - current;
    stash(memory + current, fetched, from);
    barrier(CLK_LOCAL_MEM_FENCE);
  }
}

INLINE void sum_products(float4 sums[ITEM_ROWS][ITEM_QUADS], Source* from, int begin, int end,
                         local float4* memory, Seat seat) {
  Fetched fetched = {{0}};
  if (begin < end) fetch(&fetched, from, begin);
  stash(memory, &fetched, from);
  barrier(CLK_LOCAL_MEM_FENCE);
  sum_steps(sums, &fetched, from, begin, end, memory, seat);
}
