// Rounding a and b to bfloat16, and laying them out in chunks. A word has two neighbours along the
// depth, so staging an input that is bfloat16 already is a mere copy.
#pragma once

#include "cpu/simd/half/chunk_cursor.h"
#include "cpu/simd/half/line.h"

namespace tilewise::cpu {
namespace {

/// Of b: a tile for the first 16 columns, and one for the others. A tile has a line for each pair.
constexpr int64_t bfloat_chunk_words = 2 * tile_words;

template <typename Element>
HWY_INLINE void stage_inputs_of(const Gemm& gemm) {
  const StagedInputs inputs = *gemm.staged;  // a copy, which no store can alias
  const float* const* sources = gemm.a;
  const int64_t last = (gemm.depth - 1) / chunk_side * chunk_side;
  const LineAccess whole(chunk_side);
  const LineAccess rest(gemm.depth - last);
  for (int64_t input = 0; input < inputs.count; ++input) {
    const auto* source = reinterpret_cast<const Element*>(sources[input]);
    auto* line = reinterpret_cast<BFloat16*>(inputs.planes + input * line_words);
    for (int64_t k = 0; k < last; k += chunk_side, line += 2 * inputs.plane_words)
      whole.stage(source + k, line);
    rest.stage(source + last, line);
  }
}

[[maybe_unused]] TILEWISE_KERNEL void stage_bfloats(const Gemm& gemm) {
  gemm.types.a == DType::f32 ? stage_inputs_of<float>(gemm) : stage_inputs_of<BFloat16>(gemm);
}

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
