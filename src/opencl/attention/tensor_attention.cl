// Attention of float16 on NVIDIA's tensor cores, for heads of up to COLUMNS elements. Each warp
// keeps 16 queries in registers. Local memory holds two stages, each a tile of keys and one of
// values: one is multiplied while the other is on its way. The scores come out of the first product
// in the layout that the second takes, so they never leave the registers.
#include "opencl/attention/online_softmax.clh"
#include "opencl/kernels/ptx.clh"

#define ITEMS attention_group_size
#define ROWS (ITEMS / 2)
#define KEYS (COLUMNS > 64 ? 32 : 64)
#define ITEM_ROWS 2
#define ITEM_QUADS (COLUMNS / 16)
#define KEY_QUADS (KEYS / 16)
#define VECTORS (COLUMNS / 8)  // in a row
// In bytes.
#define LINE (2 * COLUMNS)
#define STAGE (2 * KEYS * LINE)

INLINE int row_in_tile(int i) {
  const uint item = get_local_id(0);
  return item / 32 * 16 + item % 32 / 4 + 8 * i;
}
INLINE int4 keys_in_tile(int j) {
  return 16 * j + 2 * (int)(get_local_id(0) % 4) + (int4)(0, 1, 8, 9);
}
/// After join_pairs().
INLINE int column_in_tile(int j) {
  const uint item = get_local_id(0);
  return 16 * j + item % 2 * 8 + item % 4 / 2 * 4;
}

#include "opencl/attention/attention_tile.clh"

/// Starts to copy that many rows, which are zeros from `end_row` on.
INLINE void copy_rows(uint tile, int rows, Matrix matrix, int first_row, int end_row) {
  const uint item = get_local_id(0);
  if (matrix.layout.has_vectors) {
    const int column = item % VECTORS * 8;
    const uint target = tile + spot_of(item / VECTORS, item % VECTORS, VECTORS);
    UNROLLED for (int i = 0; i < rows * VECTORS / ITEMS; ++i) {
      const int row = first_row + item / VECTORS + i * (ITEMS / VECTORS);
      start_copy(target + 16 * ITEMS * i,
                 advanced(matrix.elements, (uint)row * matrix.layout.row_stride + column).bytes,
                 row < end_row & column < matrix.layout.columns);
    }
    return;
  }
#pragma unroll 4
  for (uint pair = item; pair < rows * COLUMNS / 2; pair += ITEMS) {
    const uint row = pair / (COLUMNS / 2);
    const uint column = pair % (COLUMNS / 2) * 2;
    store_halves(tile + spot_of(row, column / 8, VECTORS) + column % 8 * 2,
                 (float2)(element_of(matrix, first_row + row, end_row, column),
                          element_of(matrix, first_row + row, end_row, column + 1)));
  }
}

INLINE void copy_stage(uint stage, const Share* share, int first_key) {
  copy_rows(stage, KEYS, share->key, first_key, share->keys.end);
  copy_rows(stage + KEYS * LINE, KEYS, share->value, first_key, share->keys.end);
  close_copies();
}

/// What the work-item names of the square at those multiples of 16 in a tile.
INLINE uint square_at(uint tile, uint down, int across) {
  const uint item = get_local_id(0);
  return tile + down * 16 * LINE + spot_of(item % 16, 2 * across + item % 32 / 16, VECTORS);
}

/// Its error is far below that of rounding the weights to float16.
INLINE float4 quick_exp(float4 x) { return native_exp2(x * M_LOG2E_F); }

/// Turns the scores into weights.
INLINE void update_softmax(float4 scores[KEY_QUADS], float4 sums[ITEM_QUADS], float* largest,
                           float* total) {
  const float before = *largest;
  float now = before;
  UNROLLED for (int j = 0; j < KEY_QUADS; ++j) now = fmax(now, largest_of(scores[j]));
  now = fmax(now, from_lane(now, 1));
  now = fmax(now, from_lane(now, 2));
  const float decay = quick_exp(before - shift_for(now)).s0;
  *largest = now;
  *total *= decay;
  UNROLLED for (int j = 0; j < KEY_QUADS; ++j) {
    scores[j] = quick_exp(scores[j] - shift_for(now));
    *total += sum_of(scores[j]);
  }
  UNROLLED for (int j = 0; j < ITEM_QUADS; ++j) sums[j] *= decay;
}

/// A work-item has two pairs of sums that lie 8 apart. It trades one with its neighbour, for a
/// quad.
INLINE float4 join_pairs(float4 pairs) {
  const bool is_odd = get_local_id(0) % 2 != 0;
  const float2 given = is_odd ? pairs.lo : pairs.hi;
  const float2 taken = (float2)(from_lane(given.s0, 1), from_lane(given.s1, 1));
  return is_odd ? (float4)(taken, pairs.hi) : (float4)(pairs.lo, taken);
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void tensor_attention(
    ATTENTION_ARGUMENTS) {
  local float4 memory[2 * STAGE / 16] __attribute__((aligned(128)));
  const TileShape tile = {ROWS, KEYS, COLUMNS, 8};
  OPEN_SHARE(share, tile);
  const uint warp = get_local_id(0) / 32;
  const uint ring = local_address(memory);

  copy_rows(ring + STAGE, ROWS, share.query, share.first_query, p.queries);
  copy_stage(ring, &share, share.keys.begin);
  AWAIT_COPIES_BUT(0);
  Fragment queries[ITEM_QUADS];
  UNROLLED for (int d = 0; d < ITEM_QUADS; ++d) {
    queries[d] = load_fragment(square_at(ring + STAGE, warp, d));
  }

  float4 sums[ITEM_ROWS][ITEM_QUADS] = {{0}};
  float totals[ITEM_ROWS] = {0};  // of this work-item's keys
  float largest[ITEM_ROWS] = {-INFINITY, -INFINITY};
  uint stage = 0;
  ROLLED for (int first_key = share.keys.begin; first_key < share.keys.end;
              first_key += KEYS, stage = STAGE - stage) {
    AWAIT_COPIES_BUT(0);
    if (first_key + KEYS < share.keys.end) {
      copy_stage(ring + STAGE - stage, &share, first_key + KEYS);
    }
    if (share.first_query + 16 * warp >= p.queries) continue;

    float4 scores[ITEM_ROWS][KEY_QUADS] = {{0}};
    UNROLLED for (int d = 0; d < ITEM_QUADS; ++d) {
      UNROLLED for (int j = 0; j < KEY_QUADS; ++j) {
        const Fragment keys = load_fragment(square_at(ring + stage, j, d));
        add_square(&scores[0][j], &scores[1][j], queries[d], keys.s0213);
      }
    }
    make_scores(scores, &share, first_key);
    UNROLLED for (int i = 0; i < ITEM_ROWS; ++i) {
      update_softmax(scores[i], sums[i], &largest[i], &totals[i]);
    }
    UNROLLED for (int k = 0; k < KEY_QUADS; ++k) {
      const Fragment weights = {pair_of_halves(scores[0][k].lo), pair_of_halves(scores[1][k].lo),
                                pair_of_halves(scores[0][k].hi), pair_of_halves(scores[1][k].hi)};
      UNROLLED for (int j = 0; j < ITEM_QUADS; ++j) {
        const uint values = square_at(ring + stage + KEYS * LINE, k, j);
        add_square(&sums[0][j], &sums[1][j], weights, load_transposed_fragment(values));
      }
    }
  }

  UNROLLED for (int i = 0; i < ITEM_ROWS; ++i) {
    totals[i] += from_lane(totals[i], 1);
    totals[i] += from_lane(totals[i], 2);
    UNROLLED for (int j = 0; j < ITEM_QUADS; ++j) sums[i][j] = join_pairs(sums[i][j]);
  }
  finish_tile(&share, sums, largest, totals);
}
