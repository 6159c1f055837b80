// Attention on any device. A work-group takes ROWS queries and COLUMNS of the output, and goes
// through the keys a tile at a time. The scores of a tile are one matrix product, in steps of
// DEPTH, and the weighted sums are another, in steps of VALUE_ROWS. The weights pass through local
// memory.
#include "opencl/attention/online_softmax.clh"

#define ROWS 32
#define KEYS 64
#define DEPTH 32
#define VALUE_ROWS (2048 / COLUMNS)
#define ITEMS attention_group_size
#define ACROSS (KEYS / 4)
#define ITEM_ROWS (ROWS * ACROSS / ITEMS)
#define ITEM_QUADS (COLUMNS / 4 / ACROSS)
#define KEY_QUADS 1
#define SPLITS_FLOATS 0

// Each four neighbours form a 2 x 2 block, which halves what a GPU reads from local memory.
INLINE int across(void) { return (uint)get_local_id(0) / 2 % ACROSS; }
INLINE int row_in_tile(int i) {
  const uint item = get_local_id(0);
  return item / (2 * ACROSS) * (2 * ITEM_ROWS) + item % 2 + 2 * i;
}
INLINE int4 keys_in_tile(int j) { return 4 * across() + (int4)(0, 1, 2, 3); }
INLINE int column_in_tile(int j) { return 4 * (across() + j * ACROSS); }

#include "opencl/attention/attention_tile.clh"

// Where a row of each tile begins, in quads. The gaps send neighbouring work-items to different
// banks. The weights take the place of the queries and keys, and the values that of the maxima.
#define QUERY_LINE(row) ((row) * (DEPTH / 4 + 1))
#define KEY_LINE(key) (QUERY_LINE(ROWS) + (key) * (DEPTH / 4) + (key) / 4)
#define WEIGHT_LINE(row) ((row) * (KEYS / 4 + 1))
#define VALUE_LINE(key) (KEY_LINE(KEYS) + (key) * (COLUMNS / 4))
#define MAXIMA_LINE(row) (VALUE_LINE(0) + (row) * (ACROSS / 4 + 1))

typedef struct {
  int rows;
  int quads;      ///< in a row
  int gap_every;  ///< a gap follows that many rows
} Block;

INLINE uint spot_in(Block block, uint quad_index) {
  return quad_index + quad_index / (block.quads * block.gap_every);
}

/// Copies the block that begins at that row and column. From `end_row` on it is zeros.
INLINE void stash(local float4* target, Block block, Matrix matrix, int row, int end_row,
                  int column) {
  const uint item = get_local_id(0);
  if (matrix.layout.has_vectors) {
    QuadBits bits[4];
    UNROLLED for (uint i = 0; i < block.rows * block.quads / ITEMS; ++i) {
      const uint quad_index = item + i * ITEMS;
      bits[i] = quad_of(matrix, row + quad_index / block.quads, end_row,
                        column + quad_index % block.quads * 4);
    }
    UNROLLED for (uint i = 0; i < block.rows * block.quads / ITEMS; ++i) {
      target[spot_in(block, item + i * ITEMS)] = values_of(matrix.elements, bits[i]);
    }
    return;
  }
#pragma unroll 4
  for (uint i = item; i < block.rows * block.quads * 4; i += ITEMS) {
    ((local float*)(target + spot_in(block, i / 4)))[i % 4] =
        element_of(matrix, row + i / (block.quads * 4), end_row, column + i % (block.quads * 4));
  }
}

INLINE void add_scores(float4 scores[ITEM_ROWS][KEY_QUADS], local const float4* memory, int quads) {
  local const float4* queries = memory + QUERY_LINE(row_in_tile(0));
  local const float4* keys = memory + KEY_LINE(4 * across());
  ROLLED for (int d = 0; d < quads; ++d) {
    const float4 a = keys[d];
    const float4 b = keys[d + DEPTH / 4];
    const float4 c = keys[d + 2 * DEPTH / 4];
    const float4 e = keys[d + 3 * DEPTH / 4];
    UNROLLED for (int i = 0; i < ITEM_ROWS; ++i) {
      const float4 query = queries[QUERY_LINE(2 * i) + d];
      float4 sums = scores[i][0];
      sums = MULTIPLY_ADD((float4)query.s0, (float4)(a.s0, b.s0, c.s0, e.s0), sums);
      sums = MULTIPLY_ADD((float4)query.s1, (float4)(a.s1, b.s1, c.s1, e.s1), sums);
      sums = MULTIPLY_ADD((float4)query.s2, (float4)(a.s2, b.s2, c.s2, e.s2), sums);
      scores[i][0] = MULTIPLY_ADD((float4)query.s3, (float4)(a.s3, b.s3, c.s3, e.s3), sums);
    }
  }
}

INLINE void add_values(float4 sums[ITEM_ROWS][ITEM_QUADS], local const float4* memory,
                       int first_quad, int quads) {
  local const float4* weights = memory + WEIGHT_LINE(row_in_tile(0)) + first_quad;
  ROLLED for (int k = 0; k < quads; ++k) {
    float4 values[4][ITEM_QUADS];
    UNROLLED for (int i = 0; i < 4 * ITEM_QUADS; ++i) {
      values[i % 4][i / 4] = memory[VALUE_LINE(4 * k + i % 4) + across() + i / 4 * ACROSS];
    }
    UNROLLED for (int i = 0; i < ITEM_ROWS; ++i) {
      const float4 weight = weights[WEIGHT_LINE(2 * i) + k];
      UNROLLED for (int j = 0; j < ITEM_QUADS; ++j) {
        sums[i][j] = MULTIPLY_ADD((float4)weight.s0, values[0][j], sums[i][j]);
        sums[i][j] = MULTIPLY_ADD((float4)weight.s1, values[1][j], sums[i][j]);
        sums[i][j] = MULTIPLY_ADD((float4)weight.s2, values[2][j], sums[i][j]);
        sums[i][j] = MULTIPLY_ADD((float4)weight.s3, values[3][j], sums[i][j]);
      }
    }
  }
}

/// Gives a number to the other work-items that have its row i.
INLINE void publish(local float4* memory, int i, float number) {
  ((local float*)(memory + MAXIMA_LINE(row_in_tile(i))))[across()] = number;
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void tiled_attention(
    ATTENTION_ARGUMENTS) {
  local float4 memory[VALUE_LINE(VALUE_ROWS)];
  const TileShape tile = {ROWS, KEYS, COLUMNS, 4};
  OPEN_SHARE(share, tile);
  const bool has_queries = share.first_query + row_in_tile(0) < p.queries;
  const int depth = p.query.columns;

  float4 sums[ITEM_ROWS][ITEM_QUADS] = {{0}};
  float totals[ITEM_ROWS] = {0};  // of this work-item's keys
  float largest[ITEM_ROWS];
  UNROLLED for (int i = 0; i < ITEM_ROWS; ++i) largest[i] = -INFINITY;

  // Each loop runs at least once. PoCL copies all the code that follows a barrier that may be
  // skipped.
  int first_key = share.keys.begin;
  do {
    float4 scores[ITEM_ROWS][KEY_QUADS] = {{0}};
    int d = 0;
    do {
      barrier(CLK_LOCAL_MEM_FENCE);
      stash(memory, (Block){ROWS, DEPTH / 4, 1}, share.query, share.first_query, p.queries, d);
      stash(memory + KEY_LINE(0), (Block){KEYS, DEPTH / 4, 4}, share.key, first_key, share.keys.end,
            d);
      barrier(CLK_LOCAL_MEM_FENCE);
      add_scores(scores, memory, has_queries ? (min(depth - d, DEPTH) + 3) / 4 : 0);
    } while ((d += DEPTH) < depth);
    make_scores(scores, &share, first_key);
    UNROLLED for (int i = 0; i < ITEM_ROWS; ++i) publish(memory, i, largest_of(scores[i][0]));
    barrier(CLK_LOCAL_MEM_FENCE);

    UNROLLED for (int i = 0; i < ITEM_ROWS; ++i) {
      local const float4* maxima = memory + MAXIMA_LINE(row_in_tile(i));
      const float before = largest[i];
      largest[i] =
          fmax(before, largest_of(fmax(fmax(maxima[0], maxima[1]), fmax(maxima[2], maxima[3]))));
      const float decay = exp(before - shift_for(largest[i]));
      const float4 weights = exp(scores[i][0] - shift_for(largest[i]));
      memory[WEIGHT_LINE(row_in_tile(i)) + across()] = weights;
      totals[i] = MULTIPLY_ADD(totals[i], decay, sum_of(weights));
      UNROLLED for (int j = 0; j < ITEM_QUADS; ++j) sums[i][j] *= decay;
    }

    const int keys = min(share.keys.end - first_key, KEYS);
    int k = 0;
    do {
      barrier(CLK_LOCAL_MEM_FENCE);
      stash(memory + VALUE_LINE(0), (Block){VALUE_ROWS, COLUMNS / 4, VALUE_ROWS}, share.value,
            first_key + k, share.keys.end, share.first_column);
      barrier(CLK_LOCAL_MEM_FENCE);
      add_values(sums, memory, k / 4, has_queries ? (min(keys - k, VALUE_ROWS) + 3) / 4 : 0);
    } while ((k += VALUE_ROWS) < keys);
  } while ((first_key += KEYS) < share.keys.end);

  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLLED for (int i = 0; i < ITEM_ROWS; ++i) publish(memory, i, totals[i]);
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLLED for (int i = 0; i < ITEM_ROWS; ++i) {
    local const float4* parts = memory + MAXIMA_LINE(row_in_tile(i));
    totals[i] = sum_of((parts[0] + parts[1]) + (parts[2] + parts[3]));
  }
  finish_tile(&share, sums, largest, totals);
}
