// A tile of an integer product, summed in vector registers.
#pragma once

#include "core/prefetch.h"
#include "cpu/simd/integer/words.h"

namespace tilewise::cpu {
namespace {

constexpr int tile_rows = HWY_ARCH_X86 ? 6 : word_values == 4 ? 5 : 4;
constexpr int tile_vectors = HWY_ARCH_ARM || lanes == 16 ? 4 : 2;
constexpr int word_step = 2;
constexpr int column_words = 1;
constexpr double speed = integer_format == GemmFormat::u8_i7 ? 2
                         : word_values == 4                  ? 4
                         : HWY_ARCH_ARM || lanes == 16       ? 1
                                                             : 1.5;
constexpr bool uses_tile_unit = false;

/// What a product needs for as long as it runs.
struct TileUnit {};

/// Adds the outer product of one word of each pair with one row of the panel.
template <int Word, int Rows, int Vectors>
HWY_INLINE void add_row(Words (&sums)[Rows][Vectors], const Pair (&pairs)[Rows], const int32_t* b) {
  Weights row[Vectors];
  TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) row[v] = load_weights(b + v * lanes);
  TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
    TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v)
        add_products<Word>(sums[r][v], pairs[r], row[v]);
  }
}

/// Writes the sums of `rows` rows of a, with a panel's width between them. Every `word_step` words,
/// it prefetches a line and moves that pointer on by `prefetch_step`.
template <int Vectors, int Rows = tile_rows>
TILEWISE_KERNEL void sum_tile([[maybe_unused]] TileUnit& unit, const IntegerGemm& gemm,
                              const int32_t* a, int64_t rows, const int32_t* b,
                              const char* prefetch, int64_t prefetch_step, int32_t* target) {
  if constexpr (Rows > 1) {
    if (rows < Rows) {
      return sum_tile<Vectors, Rows - 1>(unit, gemm, a, rows, b, prefetch, prefetch_step, target);
    }
  }
  Words sums[Rows][Vectors];
  const int32_t* starts[Rows];
  TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
    starts[r] = a + r * gemm.a_stride;
    optimization_barrier(starts[r]);
    TILEWISE_UNROLL for (Words& sum : sums[r]) sum = hn::Zero(integers);
  }
  for (int64_t k = 0; k != gemm.words; k += word_step) {
    prefetch_line<Cache::second>(prefetch);
    prefetch += prefetch_step;
    Pair pairs[Rows];
    TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) pairs[r] = load_pair(starts[r] + k);
    add_row<0>(sums, pairs, b);
    add_row<1>(sums, pairs, b + Vectors * lanes);
    b += word_step * Vectors * lanes;
  }
  TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
    TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
      hn::Store(sums[r][v], integers, target + (r * tile_vectors + v) * lanes);
    }
  }
}

}  // namespace
}  // namespace tilewise::cpu
