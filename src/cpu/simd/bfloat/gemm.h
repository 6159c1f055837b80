// The product in bfloat16, for any engine that sums its tiles. Tiles of rows pass over one panel of
// b while they prefetch the next. A sum has one pass over the whole depth, since c may be narrow.
#pragma once

#include "cpu/simd/bfloat/operands.h"
#include "cpu/simd/half/store.h"

namespace tilewise::cpu {
namespace {

/// A lone tile of rows reads b once, so b is prefetched just so many floats ahead.
constexpr int64_t streaming_distance = 1536;

/// An Engine has `tile_rows`, `height_for(rows)` for the tiles of a block, `sum(tile, panel,
/// prefetcher)`, which sees to storing the tile, and `finish()` after the last.
template <typename Engine>
TILEWISE_KERNEL void multiply_bfloats(const Gemm& gemm) {
  const StagedInputs& inputs = *gemm.staged;
  const int64_t height = Engine::height_for(gemm.rows);
  const int64_t tiles = parts_in(gemm.rows, height);
  const int64_t tile_chunks = gemm.b_rows / chunk_side;
  const int64_t panel_floats = tile_chunks * bfloat_chunk_words;
  const int64_t panel_chunks = tile_chunks > 0 ? tiles * tile_chunks : 1;
  const int64_t all_chunks = parts_in(gemm.columns, chunk_side) * panel_chunks;
  const int64_t input_floats = gemm.types.a == DType::bf16 ? parts_in(gemm.depth, 2) : gemm.depth;
  Prefetcher prefetcher =
      inputs.upcoming > 0
          ? Prefetcher(gemm.a + inputs.count, inputs.upcoming, input_floats, all_chunks)
          : Prefetcher(&gemm.ahead, 1, gemm.ahead_count, all_chunks);

  Engine engine(gemm);
  const float* panel = gemm.b;
  const float* ahead = nullptr;
  for (int64_t column = 0; column < gemm.columns; column += chunk_side, panel += panel_floats) {
    if (gemm.next_b != nullptr) {
      ahead = column + chunk_side < gemm.columns ? panel + panel_floats : gemm.next_b;
      if (tiles == 1) ahead = panel + streaming_distance;
      prefetcher = {&ahead, 1, panel_floats, panel_chunks};
    }
    for (int64_t row = 0; row < gemm.rows; row += height) {
      engine.sum({nullptr, row, smaller(height, gemm.rows - row), column,
                  smaller(chunk_side, gemm.columns - column)},
                 reinterpret_cast<const uint32_t*>(panel), prefetcher);
    }
  }
  engine.finish();
}

template <typename Engine>
constexpr GemmKernel bfloat_gemm_kernel(const char* name) {
  return {.name = name,
          .format = GemmFormat::bf16,
          .lanes = line_words,
          .tile_rows = Engine::tile_rows,
          .panel_width = chunk_side,
          .depth_step = chunk_side,
          .speed = Engine::speed,
          .uses_tile_unit = Engine::tile_rows == chunk_side,
          .floats = {pack_bfloat_panel, stage_bfloats, multiply_bfloats<Engine>}};
}

}  // namespace
}  // namespace tilewise::cpu
