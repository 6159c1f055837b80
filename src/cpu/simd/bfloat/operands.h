// Rounding a and b to bfloat16, and laying them out in chunks. A word has two neighbours along the
// depth, so staging an input that is bfloat16 already is a mere copy.
#pragma once

#include "cpu/simd/bfloat/line.h"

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
    uint32_t* line = inputs.planes + input * line_words;
    for (int64_t k = 0; k < last; k += chunk_side, line += inputs.plane_words)
      whole.stage(source + k, line);
    rest.stage(source + last, line);
  }
}

TILEWISE_KERNEL void stage_bfloats(const Gemm& gemm) {
  gemm.types.a == DType::bf16 ? stage_inputs_of<BFloat16>(gemm) : stage_inputs_of<float>(gemm);
}

/// Goes through the staged chunks of a tile's first row, in the order of b.
class ChunkCursor {
 public:
  ChunkCursor(const Gemm& gemm, int64_t row)
      : inputs_(gemm.staged),
        taps_(gemm.taps),
        plane_(inputs_->planes + row * line_words),
        line_(plane_),
        depth_left_(gemm.taps > 0 ? gemm.depth : 0) {}

  bool is_done() const { return depth_left_ <= 0; }
  const uint32_t* line() const { return line_ + x_ * inputs_->shifts.column_step * line_words; }
  /// The words of the line that are not padding.
  int64_t pairs() const { return smaller(line_words, (depth_left_ + 1) / 2); }

  void advance() {
    if (++tap_ == taps_) {
      tap_ = x_ = 0;
      line_ = plane_ += inputs_->plane_words;
      depth_left_ -= chunk_side;
    } else if (++x_ == inputs_->shifts.columns) {
      x_ = 0;
      line_ += inputs_->shifts.row_step * line_words;
    }
  }

 private:
  const StagedInputs* inputs_;
  int64_t taps_;
  const uint32_t* plane_;
  const uint32_t* line_;  // of the first tap in this row of the kernel
  int64_t depth_left_;
  int64_t tap_ = 0;
  int64_t x_ = 0;
};

void pack_bfloat_panel(const float* rows, int64_t taps, int64_t depth, float* panel) {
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
