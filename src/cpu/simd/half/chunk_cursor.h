// The way through the staged planes of a, for the kernels whose panels go chunk by chunk.
#pragma once

#include "cpu/simd/chunks.h"

namespace tilewise::cpu {
namespace {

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
