// Rounding a to 16-bit floats, in planes that have a line for each input. Staging an input that has
// that type already is a mere copy.
#pragma once

#include "cpu/simd/half/line.h"

namespace tilewise::cpu {
namespace {

template <typename Element, typename Narrow>
HWY_INLINE void stage_inputs_of(const Gemm& gemm) {
  const StagedInputs inputs = *gemm.staged;  // a copy, which no store can alias
  const float* const* sources = gemm.a;
  const int64_t offset = gemm.a_offset;
  const int64_t last = (gemm.depth - 1) / chunk_side * chunk_side;
  const LineAccess whole(chunk_side);
  const LineAccess rest(gemm.depth - last);
  for (int64_t input = 0; input < inputs.count; ++input) {
    const auto* source = reinterpret_cast<const Element*>(sources[input]) + offset;
    auto* line = reinterpret_cast<Narrow*>(inputs.planes + input * line_words);
    for (int64_t k = 0; k < last; k += chunk_side, line += 2 * inputs.plane_words)
      whole.stage(source + k, line);
    rest.stage(source + last, line);
  }
}

template <typename Narrow>
TILEWISE_KERNEL void stage_lines(const Gemm& gemm) {
  gemm.types.a == DType::f32 ? stage_inputs_of<float, Narrow>(gemm)
                             : stage_inputs_of<Narrow, Narrow>(gemm);
}

/// Goes through the staged chunks of a tile's first row, in the order of b: a chunk of each tap,
/// then the next chunk of each tap, and so on. Neighbouring inputs are `InputWords` apart.
template <int64_t InputWords = line_words>
class ChunkCursor {
 public:
  ChunkCursor(const Gemm& gemm, int64_t row)
      : inputs_(gemm.staged),
        taps_(gemm.taps),
        plane_(inputs_->planes + row * InputWords),
        line_(plane_),
        depth_left_(gemm.taps > 0 ? gemm.depth : 0) {}

  bool is_done() const { return depth_left_ <= 0; }
  const uint32_t* line() const { return line_ + x_ * inputs_->shifts.column_step * InputWords; }
  // The values of the line that are not padding, and the words that they take up.
  int64_t depth() const { return smaller(chunk_side, depth_left_); }
  int64_t pairs() const { return smaller(line_words, (depth_left_ + 1) / 2); }

  void advance() {
    if (++tap_ == taps_) {
      tap_ = x_ = 0;
      line_ = plane_ += inputs_->plane_words;
      depth_left_ -= chunk_side;
    } else if (++x_ == inputs_->shifts.columns) {
      x_ = 0;
      line_ += inputs_->shifts.row_step * InputWords;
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

}  // namespace
}  // namespace tilewise::cpu
