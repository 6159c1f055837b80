// Attention on NVIDIA's tensor cores, for heads of up to COLUMNS elements: of float16 or, with
// SPLITS_FLOATS, of float32. Each warp keeps 16 queries in registers. Local memory holds two
// stages, each a tile of keys and one of values: one is multiplied while the other is on its way.
// The scores come out of the first product in the layout that the second takes, so they never leave
// the registers.
#include "opencl/attention/online_softmax.clh"
#include "opencl/kernels/ptx.clh"

#define ITEMS attention_group_size
#define ROWS (ITEMS / 2)
#define VECTOR (SPLITS_FLOATS ? 4 : 8)
#define VECTORS (COLUMNS / VECTOR)  // in a row
#define KEYS (VECTORS > 8 ? 512 / VECTORS : 64)
#define ITEM_ROWS 2
#define ITEM_QUADS (COLUMNS / 16)
#define KEY_QUADS (KEYS / 16)
// In bytes.
#define LINE (16 * VECTORS)
#define STAGE (2 * KEYS * LINE)

INLINE int row_in_tile(int i) {
  const uint item = get_local_id(0);
  return item / 32 * 16 + item % 32 / 4 + 8 * i;
}
INLINE int4 keys_in_tile(int j) {
  return 16 * j + 2 * (int)(get_local_id(0) % 4) + (int4)(0, 1, 8, 9);
}

/// What the work-item names of the square at those multiples of 16 rows and of two vectors.
INLINE uint square_at(uint tile, uint down, int across) {
  const uint item = get_local_id(0);
  return tile + down * 16 * LINE + spot_of(item % 16, 2 * across + item % 32 / 16, VECTORS);
}

// Each defines column_in_tile(), add_scores(), add_values() and as_quad().
#if SPLITS_FLOATS
#include "opencl/attention/tensor_attention_split.clh"
#else
#include "opencl/attention/tensor_attention_halves.clh"
#endif

#include "opencl/attention/attention_tile.clh"

/// Starts to copy that many rows, which are zeros from `end_row` on.
INLINE void copy_rows(uint tile, int rows, Matrix matrix, int first_row, int end_row) {
  const uint item = get_local_id(0);
  if (matrix.layout.has_vectors) {
    const int column = item % VECTORS * VECTOR;
    UNROLLED for (int i = 0; i < rows * VECTORS / ITEMS; ++i) {
      const uint lines_on = i * (ITEMS / VECTORS);
      const int row = first_row + item / VECTORS + lines_on;
      start_copy(tile + spot_of(item / VECTORS + lines_on % 8, item % VECTORS, VECTORS) +
                     lines_on / 8 * 8 * LINE,
                 advanced(matrix.elements, (uint)row * matrix.layout.row_stride + column).bytes,
                 row < end_row & column < matrix.layout.columns);
    }
    return;
  }
#pragma unroll 4
  for (uint word = item; word < rows * VECTORS * 4; word += ITEMS) {
    const uint row = word / (4 * VECTORS);
    const uint column = word % (4 * VECTORS) * (VECTOR / 4);
    const uint target = tile + spot_of(row, column / VECTOR, VECTORS) + word % 4 * 4;
    const float first = element_of(matrix, first_row + row, end_row, column);
    if (SPLITS_FLOATS) {
      store_word(target, as_uint(first));
    } else {
      store_halves(target,
                   (float2)(first, element_of(matrix, first_row + row, end_row, column + 1)));
    }
  }
}

INLINE void copy_stage(uint stage, const Share* share, int first_key) {
  copy_rows(stage, KEYS, share->key, first_key, share->keys.end);
  copy_rows(stage + KEYS * LINE, KEYS, share->value, first_key, share->keys.end);
  close_copies();
}

/// Its error grows with |x|, but the weights fall faster.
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

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void tensor_attention(
    ATTENTION_ARGUMENTS) {
  local float4 memory[2 * STAGE / 16] __attribute__((aligned(128)));
  const TileShape tile = {ROWS, KEYS, COLUMNS, VECTOR};
  OPEN_SHARE(share, tile);
  const uint warp = get_local_id(0) / 32;
  const uint ring = local_address(memory);

  // The queries pass through the second stage, or through both if they are too large for one.
  const bool fits = ROWS * LINE <= STAGE;
  const uint query_tile = fits ? ring + STAGE : ring;
  copy_rows(query_tile, ROWS, share.query, share.first_query, p.queries);
  if (fits) copy_stage(ring, &share, share.keys.begin);
  close_copies();
  AWAIT_COPIES_BUT(0);
  Fragment queries[VECTORS / 2];
  UNROLLED for (int d = 0; d < VECTORS / 2; ++d) {
    queries[d] = load_fragment(square_at(query_tile, warp, d));
  }
  if (!fits) {
    barrier(CLK_LOCAL_MEM_FENCE);
    copy_stage(ring, &share, share.keys.begin);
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
    add_scores(scores, queries, ring + stage);
    make_scores(scores, &share, first_key);
    UNROLLED for (int i = 0; i < ITEM_ROWS; ++i) {
      update_softmax(scores[i], sums[i], &largest[i], &totals[i]);
    }
    add_values(sums, scores, ring + stage + KEYS * LINE);
  }

  UNROLLED for (int i = 0; i < ITEM_ROWS; ++i) {
    totals[i] += from_lane(totals[i], 1);
    totals[i] += from_lane(totals[i], 2);
    UNROLLED for (int j = 0; j < ITEM_QUADS; ++j) sums[i][j] = as_quad(sums[i][j]);
  }
  finish_tile(&share, sums, largest, totals);
}
