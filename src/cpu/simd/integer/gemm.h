// The integer product. As with floats, tiles of rows pass over one panel of b while they prefetch
// the next. Sums go through a buffer in the nearest cache on their way to the output.
#pragma once

#ifdef __AMX_INT8__
#include "cpu/simd/integer/amx_tile.h"
#elif defined(__ARM_FEATURE_MATMUL_INT8)
#include "cpu/simd/integer/mmla_tile.h"
#else
#include "cpu/simd/integer/vector_tile.h"
#endif

namespace tilewise::cpu {
namespace {

constexpr int64_t panel_width = tile_vectors * lanes;
/// The rows that are stored together. A shallow tile takes less time than setting up its store.
constexpr int64_t batch_rows = tile_rows * (48 / tile_rows);

template <int Vectors>
TILEWISE_KERNEL void store_tile(const IntegerGemm& gemm, int64_t first_row, int64_t rows,
                                int64_t column, int32_t* sums) {
  for (int64_t row = 0; gemm.row_offsets != nullptr && row < rows; ++row) {
    const Words offset = hn::Set(integers, gemm.row_offsets[first_row + row]);
    for (int v = 0; v < Vectors; ++v) {
      int32_t* part = sums + row * panel_width + v * lanes;
      hn::Store(load_words(part) + offset, integers, part);
    }
  }
  std::byte* const* c = gemm.c + first_row;
  const int64_t offset = (gemm.first_column + column) * element_size(gemm.format.store);
  store_sums<Vectors>(
      gemm.format, column, smaller(panel_width, gemm.columns - column), rows,
      [=](int64_t row, int v) { return load_words(sums + row * panel_width + v * lanes); },
      [=](int64_t row) { return c[row] + offset; });
}

void multiply_integers(const IntegerGemm& gemm) {
#ifdef __ARM_FEATURE_MATMUL_INT8
  interleave_rows(gemm);
#endif
  TileUnit unit;
  alignas(64) int32_t sums[batch_rows * panel_width];
  const int64_t tiles = (gemm.rows + tile_rows - 1) / tile_rows;
  const int64_t prefetch_step =
      gemm.b_comes_from_memory ? (4 * word_step * panel_width + tiles - 1) / tiles : 0;
  for (int64_t column = 0; column < gemm.columns; column += panel_width) {
    const int32_t* b = gemm.b + column * gemm.words;
    const int32_t* next = gemm.b_comes_from_memory ? b + panel_width * gemm.words : b;
    const auto* prefetch = reinterpret_cast<const char*>(next);
    with_vectors_for<tile_vectors>(gemm.columns - column, [&]<int Vectors>(Count<Vectors>) {
      for (int64_t first = 0; first < gemm.rows; first += batch_rows) {
        const int64_t rows = smaller(batch_rows, gemm.rows - first);
        for (int64_t row = 0; row < rows; row += tile_rows) {
          sum_tile<Vectors>(unit, gemm, gemm.a + (first + row) * gemm.a_stride,
                            smaller(tile_rows, rows - row), b, prefetch, prefetch_step,
                            sums + row * panel_width);
          prefetch += gemm.words / word_step * prefetch_step;
        }
        store_tile<Vectors>(gemm, first, rows, column, sums);
      }
    });
  }
}

}  // namespace
}  // namespace tilewise::cpu
