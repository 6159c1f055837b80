// Adds up the sums of the slices that share the depth of a GEMM's tile.
#include "gemm_tile.h"

/// The local memory that it takes.
#define SLICE_QUADS ((SLICES - 1) * ROWS * COLUMNS / 4)
#define LARGER(a, b) ((a) > (b) ? (a) : (b))

/// Leaves the totals with slice 0.
INLINE void join_slices(float4 sums[ITEM_ROWS][ITEM_QUADS], local float4* memory, int item) {
  const int others = ITEMS - DOWN * ACROSS;
  UNROLLED for (int i = 0; i < ITEM_ROWS * ITEM_QUADS; ++i) {
    if (item < DOWN * ACROSS) break;
    memory[i * others + item - DOWN * ACROSS] = sums[i / ITEM_QUADS][i % ITEM_QUADS];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  if (item >= DOWN * ACROSS) return;
  for (int other = item; other < others; other += DOWN * ACROSS) {
    UNROLLED for (int i = 0; i < ITEM_ROWS * ITEM_QUADS; ++i) {
      sums[i / ITEM_QUADS][i % ITEM_QUADS] += memory[i * others + other];
    }
  }
}
