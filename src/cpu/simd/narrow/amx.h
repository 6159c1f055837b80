// The product of bytes on AMX, for weights that are one block of 8 bits. Their rows of words are
// AMX's own layout. It reads whole tiles: past the last row of a, and past the depth of both, where
// a has zeros.
#pragma once

#include "core/prefetch.h"
#include "cpu/simd/amx.h"
#include "cpu/simd/narrow/integers.h"

namespace tilewise::cpu {
namespace {

constexpr int side = TileUnit::side;
static_assert(2 * side == widest_byte_tile && 4 * side == deepest_byte_step);

/// Registers 0 to 3 hold the sums, 4 and 5 hold a, and 6 and 7 hold half a panel of b.
template <bool Tall>
HWY_INLINE void sum_half_panel(TileUnit& unit, const QuantizedRows& a, int64_t row,
                               const std::byte* b, const std::byte* prefetch, int64_t prefetch_step,
                               int32_t* sums) {
  const int8_t* bytes_of_a = a.bytes + row * a.stride;
  const int64_t a_words = a.stride / 4;
  unit.zero<0>();
  unit.zero<1>();
  if constexpr (Tall) unit.zero<2>();
  if constexpr (Tall) unit.zero<3>();
  for (int64_t k = 0; k < a.depth; k += deepest_byte_step, b += side * word_row_bytes) {
    unit.load<4>(bytes_of_a + k, a_words);
    unit.load<6>(b, narrow_width);
    unit.multiply_signed_by_unsigned<0, 4, 6>();
    unit.load<7>(b + vector_bytes, narrow_width);
    unit.multiply_signed_by_unsigned<1, 4, 7>();
    if constexpr (Tall) {
      unit.load<5>(bytes_of_a + side * a.stride + k, a_words);
      unit.multiply_signed_by_unsigned<2, 5, 6>();
      unit.multiply_signed_by_unsigned<3, 5, 7>();
    }
    for (const std::byte* end = prefetch + prefetch_step; prefetch < end; prefetch += 64)
      prefetch_line<Cache::second>(prefetch);
  }
  unit.store<0>(sums, narrow_width);
  unit.store<1>(sums + side, narrow_width);
  if constexpr (Tall) unit.store<2>(sums + side * narrow_width, narrow_width);
  if constexpr (Tall) unit.store<3>(sums + side * narrow_width + side, narrow_width);
}

TILEWISE_KERNEL void multiply_bytes_in_tiles(const NarrowProduct& product, const QuantizedRows& a) {
  const NarrowLayout& layout = *product.layout;
  TileUnit unit;
  alignas(64) int32_t sums[widest_byte_tile * narrow_width];
  alignas(64) float totals[widest_byte_tile * narrow_width];
  // The half panels fetch the next panel between them.
  const int64_t share = layout.panel_bytes / (2 * ((product.rows - 1) / widest_byte_tile + 1));
  const int64_t prefetch_step = share / ((a.depth - 1) / deepest_byte_step + 1);
  ByteTileJob job{&layout, product.b, &a, 0, nullptr, 0, totals};
  for (int64_t column = 0; column < product.columns; column += narrow_width) {
    const std::byte* prefetch = job.panel + layout.panel_bytes;
    for (int64_t row = 0; row < product.rows; row += widest_byte_tile) {
      const int64_t rows = smaller(widest_byte_tile, product.rows - row);
      for (int half = 0; half < 2; ++half, prefetch += share) {
        const std::byte* b = job.panel + layout.codes_offset + 2 * half * vector_bytes;
        int32_t* target = sums + 2 * half * side;
        rows > side ? sum_half_panel<true>(unit, a, row, b, prefetch, prefetch_step, target)
                    : sum_half_panel<false>(unit, a, row, b, prefetch, prefetch_step, target);
      }
      for (int64_t r = 0; r < rows; ++r) {
        ByteSums<WeightFormat::u8, 1, narrow_panel_vectors> tile;
        tile.start(job, job.panel, 0, a.factors + row + r);
        TILEWISE_UNROLL for (int v = 0; v < narrow_panel_vectors; ++v) {
          tile.sums[0][v] += load_words(sums + r * narrow_width + v * lanes);
          Whole::store(hn::Zero(floats), totals + r * narrow_width + v * lanes);
        }
        tile.add_to(totals + r * narrow_width, job.panel, 0, a.factors + row + r, 1);
      }
      store_totals(product, row, rows, column, totals);
    }
    job.panel += layout.panel_bytes;
  }
}

}  // namespace
}  // namespace tilewise::cpu
