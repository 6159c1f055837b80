// What the staged products share: words that hold two bfloat16, and prefetching in the course
// of a sum.
#pragma once

#include "core/prefetch.h"
#include "cpu/simd/gemm_kernel.h"
#include "cpu/simd/vector.h"

namespace tilewise::cpu {
namespace {

constexpr hn::RebindToUnsigned<Floats> naturals;
using Bits = hn::Vec<decltype(naturals)>;

constexpr int64_t line_words = chunk_side / 2;
constexpr int64_t tile_words = line_words * line_words;

HWY_INLINE Bits bits_of(Vector x) { return hn::BitCast(naturals, x); }
HWY_INLINE Bits upper_half(Bits bits) { return bits & hn::Set(naturals, 0xFFFF0000); }
HWY_INLINE Vector first_of_pair(Bits pair) { return hn::BitCast(floats, hn::ShiftLeft<16>(pair)); }
HWY_INLINE Vector second_of_pair(Bits pair) { return hn::BitCast(floats, upper_half(pair)); }

HWY_INLINE int64_t parts_in(int64_t size, int64_t part) { return (size + part - 1) / part; }

/// Fetches runs of floats into the second cache, a few lines with each chunk.
class Prefetcher {
 public:
  /// It is done after so many chunks, unless that would take too many lines with each.
  Prefetcher(const float* const* runs, int64_t count, int64_t length, int64_t chunks)
      : runs_(runs),
        end_(runs + count),
        length_(length),
        lines_(smaller(most_lines, parts_in(count * parts_in(length, line_floats), chunks))) {}

  void advance() {
    for (int64_t i = 0; i < lines_ && runs_ != end_; ++i) {
      prefetch_line<Cache::second>(*runs_ + offset_);
      offset_ += line_floats;
      if (offset_ < length_) continue;
      offset_ = 0;
      ++runs_;
    }
  }

 private:
  static constexpr int64_t most_lines = 64;

  const float* const* runs_;
  const float* const* end_;
  int64_t length_;
  int64_t lines_;
  int64_t offset_ = 0;
};

}  // namespace
}  // namespace tilewise::cpu
