// The split product, for whichever TileUnit has been declared. Registers 0 to 3 hold sums, 4 and 5
// hold a, and 6 and 7 hold b. Tiles of rows pass over one panel of b while they prefetch the next.
// The vector units are idle meanwhile, so a few rows of the tile before are stored after each
// chunk.
#pragma once

#include "core/prefetch.h"
#include "cpu/simd/split/store.h"

namespace tilewise::cpu {
namespace {

/// Brings a third of the chunk after `b` into the first cache. Tile registers are not renamed, so
/// their loads cannot run ahead.
template <int Third>
HWY_INLINE void prefetch_next_chunk(const uint32_t* b) {
  constexpr int lines = chunk_words / line_words;
  TILEWISE_UNROLL for (int line = Third * lines / 3; line < (Third + 1) * lines / 3; ++line) {
    prefetch_line(b + chunk_words + line * line_words);
  }
}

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
  prefetch_next_chunk<0>(b);

  unit.multiply_bfloats<0, 4, 6>();
  if constexpr (Tall) unit.load<5>(a_high + tile_words);
  if constexpr (Tall) unit.multiply_bfloats<2, 5, 6>();
  if constexpr (Wide) unit.multiply_bfloats<1, 4, 7>();
  unit.load<6>(b + 2 * tile_words);
  if constexpr (Tall && Wide) unit.multiply_bfloats<3, 5, 7>();

  if constexpr (Wide) unit.load<7>(b + 3 * tile_words);
  prefetch_next_chunk<1>(b);
  unit.multiply_bfloats<0, 4, 6>();
  if constexpr (Wide) unit.multiply_bfloats<1, 4, 7>();
  if constexpr (Tall) unit.multiply_bfloats<2, 5, 6>();
  if constexpr (Tall && Wide) unit.multiply_bfloats<3, 5, 7>();
  prefetch_next_chunk<2>(b);
}

HWY_INLINE void prefetch_outputs(const Gemm& gemm, const SumTile& tile) {
  if (!gemm.staged->prefetches_outputs) return;
  const auto prefetch = [&](const float* const* rows) {
    for (int64_t row = tile.row; row < tile.row + tile.rows; ++row) {
      prefetch_line(rows[row] + gemm.c_offset + tile.column);
      prefetch_line(rows[row] + gemm.c_offset + tile.column + line_floats);
    }
  };
  prefetch(gemm.c);
  if (gemm.addend != nullptr && gemm.addend != gemm.c) prefetch(gemm.addend);
}

/// It stores `previous` on the way, so many rows after each chunk.
template <bool Tall, bool Wide>
HWY_INLINE void sum_tile(TileUnit& unit, const Gemm& gemm, const SumTile& tile, SumTile previous,
                         int64_t rows_per_chunk, Prefetcher& prefetcher) {
  unit.zero<0>();
  if constexpr (Wide) unit.zero<1>();
  if constexpr (Tall) unit.zero<2>();
  if constexpr (Tall && Wide) unit.zero<3>();
  const StagedInputs& inputs = *gemm.staged;
  const int64_t plane = inputs.plane_words;
  const uint32_t* a = inputs.planes + tile.row * line_words;
  const uint32_t* b = first_chunk(gemm, tile.panel);
  SumTile unfetched = tile;
  for_each_chunk(gemm, inputs.shifts, [&](int64_t input, int64_t chunk) {
    const uint32_t* high = a + 2 * chunk * plane + input * line_words;
    add_chunk<Tall, Wide>(unit, high, high + plane, b);
    b += chunk_words;
    if (unfetched.rows > 0) prefetch_outputs(gemm, unfetched.take(rows_per_chunk));
    if (previous.rows > 0) store_tile(gemm, inputs.shifts, previous.take(rows_per_chunk));
    prefetcher.advance();
  });
  float* sums = tile.sums;
  float* lower = sums + line_words * chunk_side;
  unit.store<0>(sums, chunk_side);
  if constexpr (Wide) unit.store<1>(sums + line_words, chunk_side);
  if constexpr (Tall) unit.store<2>(lower, chunk_side);
  if constexpr (Tall && Wide) unit.store<3>(lower + line_words, chunk_side);
}

TILEWISE_KERNEL void multiply_split(const Gemm& gemm) {
  const StagedInputs& inputs = *gemm.staged;
  const int64_t tile_chunks = gemm.taps * parts_in(gemm.depth, chunk_side);
  const int64_t panel_chunks = parts_in(gemm.rows, chunk_side) * tile_chunks;
  const int64_t all_chunks = parts_in(gemm.columns, chunk_side) * panel_chunks;
  const int64_t rows_per_chunk = 4 * parts_in(chunk_side / 4, tile_chunks);
  Prefetcher prefetcher =
      inputs.upcoming > 0
          ? Prefetcher(gemm.a + inputs.count, inputs.upcoming, gemm.depth, all_chunks)
          : Prefetcher(&gemm.ahead, 1, gemm.ahead_count, all_chunks);

  TileUnit unit;
  alignas(64) float sums[chunk_side * chunk_side];
  const int64_t panel_floats = (split_header_rows + gemm.b_rows) * chunk_side;
  const float* next_panel = nullptr;
  SumTile tile{sums, gemm.b, 0, 0, 0, 0};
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
      const auto sum = [&]<bool Tall>() {
        tile.columns > line_words
            ? sum_tile<Tall, true>(unit, gemm, tile, previous, rows_per_chunk, prefetcher)
            : sum_tile<Tall, false>(unit, gemm, tile, previous, rows_per_chunk, prefetcher);
      };
      tile.rows > line_words ? sum.operator()<true>() : sum.operator()<false>();
      previous = tile;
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
