// A tile of an integer product, summed in blocks of 2 × 2 by the SMMLA of Arm's i8mm.
#pragma once

#include "core/prefetch.h"
#include "cpu/simd/integer/words.h"
#include "cpu/simd/mmla.h"

namespace tilewise::cpu {
namespace {

constexpr int tile_rows = 6;
constexpr int tile_vectors = 4;
constexpr int word_step = 4;
constexpr int column_words = 2;
constexpr double speed = 8;
constexpr bool uses_tile_unit = false;

struct TileUnit {};

/// Rearranges each pair of rows, once for all panels. In each step, the first then has the first
/// two words of both rows, and the second has the other two.
TILEWISE_KERNEL void interleave_rows(const IntegerGemm& gemm) {
  const int64_t words = gemm.words;
  for (int64_t row = 0; row < gemm.rows; row += 2) {
    int32_t* upper = gemm.a + row * gemm.a_stride;
    int32_t* lower = upper + gemm.a_stride;
    for (int64_t k = 0; k != words; k += word_step) {
      Words first = load_words(upper + k);
      Words second = load_words(lower + k);
      swap_corners(first, second);
      hn::StoreU(first, integers, upper + k);
      hn::StoreU(second, integers, lower + k);
    }
  }
}

/// Adds the products of two words of each pair of rows with those of each column.
template <int Pairs, int Blocks>
HWY_INLINE void add_blocks(Words (&sums)[Pairs][Blocks], const Words (&a)[Pairs],
                           const int32_t*& b) {
  constexpr int together = Blocks % 4 == 0 ? 4 : 2;
  TILEWISE_UNROLL for (int first = 0; first < Blocks; first += together) {
    Words columns[together];
    load_together(b, columns);
    step(b, together * lanes);
    TILEWISE_UNROLL for (int i = 0; i < together; ++i) {
      TILEWISE_UNROLL for (int p = 0; p < Pairs; ++p) {
        add_block_product(sums[p][first + i], a[p], columns[i]);
      }
    }
  }
}

/// As that of vector_tile.h, but it writes whole pairs of rows.
template <int Vectors, int Pairs = tile_rows / 2>
TILEWISE_KERNEL void sum_tile([[maybe_unused]] TileUnit& unit, const IntegerGemm& gemm,
                              const int32_t* a, int64_t rows, const int32_t* b,
                              const char* prefetch, int64_t prefetch_step, int32_t* target) {
  if constexpr (Pairs > 1) {
    if (rows <= 2 * (Pairs - 1)) {
      return sum_tile<Vectors, Pairs - 1>(unit, gemm, a, rows, b, prefetch, prefetch_step, target);
    }
  }
  Words sums[Pairs][2 * Vectors];
  const int32_t* starts[2 * Pairs];
  TILEWISE_UNROLL for (int r = 0; r < 2 * Pairs; ++r) {
    starts[r] = a + r * gemm.a_stride;
    optimization_barrier(starts[r]);
  }
  TILEWISE_UNROLL for (auto& blocks : sums) {
    TILEWISE_UNROLL for (Words& block : blocks) block = hn::Zero(integers);
  }
  for (int64_t k = 0; k != gemm.words; k += word_step) {
    prefetch_line<Cache::second>(prefetch);
    prefetch += prefetch_step;
    TILEWISE_UNROLL for (int half = 0; half < 2; ++half) {
      Words pairs[Pairs];
      TILEWISE_UNROLL for (int p = 0; p < Pairs; ++p) pairs[p] =
          load_words(starts[2 * p + half] + k);
      add_blocks(sums, pairs, b);
    }
  }
  TILEWISE_UNROLL for (int p = 0; p < Pairs; ++p) {
    TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
      swap_corners(sums[p][2 * v], sums[p][2 * v + 1]);
      hn::Store(sums[p][2 * v], integers, target + (2 * p * tile_vectors + v) * lanes);
      hn::Store(sums[p][2 * v + 1], integers, target + ((2 * p + 1) * tile_vectors + v) * lanes);
    }
  }
}

}  // namespace
}  // namespace tilewise::cpu
