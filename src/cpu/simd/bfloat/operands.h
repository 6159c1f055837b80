// Rounding b to bfloat16, and laying it out in chunks. A word has two neighbours along the depth.
#pragma once

#include "cpu/simd/half/staging.h"

namespace tilewise::cpu {
namespace {

/// Of b: a tile for the first 16 columns, and one for the others. A tile has a line for each pair.
constexpr int64_t bfloat_chunk_words = 2 * tile_words;

[[maybe_unused]] void pack_bfloat_panel(const float* rows, int64_t taps, int64_t depth,
                                        float* panel) {
  auto* chunk = reinterpret_cast<uint32_t*>(panel);
  for (int64_t first = 0; first < depth; first += chunk_side) {
    for (int64_t tap = 0; tap < taps; ++tap, chunk += bfloat_chunk_words) {
      for (int64_t column = 0; column < chunk_side; column += lanes) {
        const auto weights_at = [&](int64_t k) {
          if (k >= depth) return hn::Zero(naturals);
          return nearest_bfloats(Whole::load(rows + (tap * depth + k) * chunk_side + column));
        };
        uint32_t* words = chunk + column / line_words * tile_words + column % line_words;
        for (int64_t k = first; k < first + chunk_side; k += 2, words += line_words)
          hn::Store(hn::ShiftRight<16>(weights_at(k)) | weights_at(k + 1), naturals, words);
      }
    }
  }
}

}  // namespace
}  // namespace tilewise::cpu
