// The split product, for whichever TileUnit has been declared. Registers 0 to 3 hold sums, 4 and 5
// hold a, and 6 and 7 hold b. Tiles of rows pass over one panel of b while they prefetch the next.
#pragma once

#include "cpu/simd/split/store.h"

namespace tilewise::cpu {
namespace {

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
HWY_INLINE void sum_tile(TileUnit& unit, const Gemm& gemm, const StagedInputs& inputs,
                         const SumTile& tile, Prefetcher& prefetcher) {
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
  float* sums = tile.sums;
  float* lower = sums + line_words * chunk_side;
  unit.store<0>(sums, chunk_side);
  if constexpr (Wide) unit.store<1>(sums + line_words, chunk_side);
  if constexpr (Tall) unit.store<2>(lower, chunk_side);
  if constexpr (Tall && Wide) unit.store<3>(lower + line_words, chunk_side);
}

HWY_INLINE void prefetch_rows(const float* const* rows, int64_t offset, const SumTile& tile) {
  for (int64_t row = tile.row; row < tile.row + tile.rows; ++row) {
    __builtin_prefetch(rows[row] + offset + tile.column);
    __builtin_prefetch(rows[row] + offset + tile.column + line_floats);
  }
}

/// Each tile is stored while the engine is still finishing the next.
TILEWISE_KERNEL void multiply_split(const Gemm& gemm) {
  const StagedInputs& inputs = *gemm.staged;
  const int64_t tile_chunks = gemm.taps * parts_in(gemm.depth, chunk_side);
  const int64_t panel_chunks = parts_in(gemm.rows, chunk_side) * tile_chunks;
  const int64_t all_chunks = parts_in(gemm.columns, chunk_side) * panel_chunks;
  Prefetcher prefetcher =
      inputs.upcoming > 0
          ? Prefetcher(gemm.a + inputs.count, inputs.upcoming, gemm.depth, all_chunks)
          : Prefetcher(&gemm.ahead, 1, gemm.ahead_count, all_chunks);

  TileUnit unit;
  alignas(64) float sums[2][chunk_side * chunk_side];
  const int64_t panel_floats = (split_header_rows + gemm.b_rows) * chunk_side;
  const float* next_panel = nullptr;
  SumTile tile{sums[0], gemm.b, 0, 0, 0, 0};
  SumTile previous = tile;
  for (; tile.column < gemm.columns; tile.column += chunk_side, tile.panel += panel_floats) {
    tile.columns = smaller(chunk_side, gemm.columns - tile.column);
    if (gemm.next_b != nullptr) {
      const uint32_t* beside = first_chunk(gemm, tile.panel + panel_floats);
      const bool is_last = tile.column + chunk_side >= gemm.columns;
      next_panel = is_last ? gemm.next_b : reinterpret_cast<const float*>(beside);
      prefetcher = {&next_panel, 1, tile_chunks * chunk_words, panel_chunks};
    }
    for (tile.row = 0; tile.row < gemm.rows; tile.row += chunk_side) {
      tile.rows = smaller(chunk_side, gemm.rows - tile.row);
      prefetch_rows(gemm.c, gemm.c_offset, tile);
      if (gemm.addend != nullptr && gemm.addend != gemm.c)
        prefetch_rows(gemm.addend, gemm.c_offset, tile);
      const auto sum = [&]<bool Tall>() {
        tile.columns > line_words ? sum_tile<Tall, true>(unit, gemm, inputs, tile, prefetcher)
                                  : sum_tile<Tall, false>(unit, gemm, inputs, tile, prefetcher);
      };
      tile.rows > line_words ? sum.operator()<true>() : sum.operator()<false>();
      store_tile(gemm, inputs.shifts, previous);
      previous = tile;
      tile.sums = sums[tile.sums == sums[0] ? 1 : 0];
    }
  }
  store_tile(gemm, inputs.shifts, previous);
}

constexpr GemmKernel split_gemm_kernel{.name = "split",
                                       .format = GemmFormat::split,
                                       .lanes = line_words,
                                       .tile_rows = chunk_side,
                                       .panel_width = chunk_side,
                                       .depth_step = chunk_side,
                                       .speed = 5,
                                       .uses_tile_unit = true,
                                       .floats = {pack_split_panel, split_inputs, multiply_split}};

}  // namespace
}  // namespace tilewise::cpu
