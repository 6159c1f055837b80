// The split product, for whichever TileUnit has been declared. Registers 0 to 3 hold sums, 4 and 5
// hold a, and 6 and 7 hold b. Tiles of rows pass over one panel of b while they prefetch the next.
#pragma once

#include "cpu/simd/split/store.h"

namespace tilewise::cpu {
namespace {

/// Fetches a stretch of memory into the second cache, a few lines with each chunk.
struct Prefetcher {
  const float* next = nullptr;
  int64_t lines_per_chunk = 0;

  void advance() {
    for (int64_t i = 0; i < lines_per_chunk; ++i, next += line_floats)
      __builtin_prefetch(next, 0, 2);
  }
};

/// Two registers of a against two of b, or only the first of either. Each register is loaded just
/// before its first product, and is free again as early as can be.
template <bool Tall, bool Wide>
HWY_INLINE void add_chunk(TileUnit& unit, const uint32_t* a_high, const uint32_t* a_low,
                          const uint32_t* b) {
  unit.load<4>(a_low);
  unit.load<6>(b);
  unit.multiply_bfloats<0, 4, 6>();
  if constexpr (Wide) unit.load<7>(b + tile_words);
  if constexpr (Wide) unit.multiply_bfloats<1, 4, 7>();
  if constexpr (Tall) unit.load<5>(a_low + tile_words);
  if constexpr (Tall) unit.multiply_bfloats<2, 5, 6>();
  unit.load<4>(a_high);
  if constexpr (Tall && Wide) unit.multiply_bfloats<3, 5, 7>();

  unit.multiply_bfloats<0, 4, 6>();
  if constexpr (Tall) unit.load<5>(a_high + tile_words);
  if constexpr (Tall) unit.multiply_bfloats<2, 5, 6>();
  if constexpr (Wide) unit.multiply_bfloats<1, 4, 7>();
  unit.load<6>(b + 2 * tile_words);
  if constexpr (Tall && Wide) unit.multiply_bfloats<3, 5, 7>();

  if constexpr (Wide) unit.load<7>(b + 3 * tile_words);
  unit.multiply_bfloats<0, 4, 6>();
  if constexpr (Wide) unit.multiply_bfloats<1, 4, 7>();
  if constexpr (Tall) unit.multiply_bfloats<2, 5, 6>();
  if constexpr (Tall && Wide) unit.multiply_bfloats<3, 5, 7>();
}

template <bool Tall, bool Wide>
HWY_INLINE void sum_tile(TileUnit& unit, const Gemm& gemm, const SplitInputs& inputs,
                         const SumTile& tile, Prefetcher& prefetcher, float* sums) {
  unit.zero<0>();
  if constexpr (Wide) unit.zero<1>();
  if constexpr (Tall) unit.zero<2>();
  if constexpr (Tall && Wide) unit.zero<3>();
  const int64_t plane = inputs.plane_words;
  const uint32_t* a = inputs.planes + tile.row * line_words;
  const uint32_t* b = first_chunk(gemm, tile.panel);
  for_each_chunk(gemm, inputs.shifts, [&](int64_t input, int64_t chunk) {
    const uint32_t* high = a + 2 * chunk * plane + input * line_words;
    add_chunk<Tall, Wide>(unit, high, high + plane, b);
    b += chunk_words;
    prefetcher.advance();
  });
  float* lower = sums + line_words * split_side;
  unit.store<0>(sums, split_side);
  if constexpr (Wide) unit.store<1>(sums + line_words, split_side);
  if constexpr (Tall) unit.store<2>(lower, split_side);
  if constexpr (Tall && Wide) unit.store<3>(lower + line_words, split_side);
}

HWY_INLINE void prefetch_rows(const float* const* rows, int64_t offset, const SumTile& tile) {
  for (int64_t row = tile.row; row < tile.row + tile.rows; ++row) {
    __builtin_prefetch(rows[row] + offset + tile.column);
    __builtin_prefetch(rows[row] + offset + tile.column + line_floats);
  }
}

TILEWISE_KERNEL void multiply_split(const Gemm& gemm, const SplitInputs& inputs) {
  split_inputs(gemm, inputs);
  const auto count = [](int64_t size, int64_t part) { return (size + part - 1) / part; };
  const int64_t chunks = count(gemm.rows, split_side) * gemm.taps * count(gemm.depth, split_side);
  const int64_t panel_lines = gemm.taps * count(gemm.depth, split_side) * chunk_words / line_words;
  const int64_t lines_ahead = gemm.ahead_count / line_floats;
  Prefetcher prefetcher{gemm.ahead,
                        smaller(16, count(lines_ahead, chunks * count(gemm.columns, split_side)))};

  TileUnit unit;
  alignas(64) float sums[split_side * split_side];
  const int64_t panel_floats = (split_header_rows + gemm.b_rows) * split_side;
  SumTile tile{sums, gemm.b, 0, 0, 0, 0};
  for (; tile.column < gemm.columns; tile.column += split_side, tile.panel += panel_floats) {
    tile.columns = smaller(split_side, gemm.columns - tile.column);
    if (gemm.next_b != nullptr) {
      const bool is_last = tile.column + split_side >= gemm.columns;
      const auto* next =
          reinterpret_cast<const float*>(first_chunk(gemm, tile.panel + panel_floats));
      prefetcher = {is_last ? gemm.next_b : next, count(panel_lines, chunks)};
    }
    for (tile.row = 0; tile.row < gemm.rows; tile.row += split_side) {
      tile.rows = smaller(split_side, gemm.rows - tile.row);
      prefetch_rows(gemm.c, gemm.c_offset, tile);
      if (gemm.addend != nullptr && gemm.addend != gemm.c)
        prefetch_rows(gemm.addend, gemm.c_offset, tile);
      const auto sum = [&]<bool Tall>() {
        tile.columns > line_words
            ? sum_tile<Tall, true>(unit, gemm, inputs, tile, prefetcher, sums)
            : sum_tile<Tall, false>(unit, gemm, inputs, tile, prefetcher, sums);
      };
      tile.rows > line_words ? sum.operator()<true>() : sum.operator()<false>();
      store_tile(gemm, inputs.shifts, tile);
    }
  }
}

constexpr SplitKernels split_kernels{.pack = pack_split_panel, .gemm = multiply_split};

}  // namespace
}  // namespace tilewise::cpu
