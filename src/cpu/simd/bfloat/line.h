// A line of chunk_side values: as floats in registers, and as floats or bfloat16 in memory.
#pragma once

#include "cpu/simd/chunks.h"

namespace tilewise::cpu {
namespace {

constexpr int line_vectors = chunk_side / lanes;

struct Line {
  Vector vectors[line_vectors];
};

/// `Line{}` would not do: on Arm, a vector's constructor leaves it uninitialised.
HWY_INLINE Line zero_line() {
  Line line;
  TILEWISE_UNROLL for (Vector& each : line.vectors) each = hn::Zero(floats);
  return line;
}

/// The nearest bfloat16, in the upper half of each word. As with x86's own conversion, ties go to
/// even, denormals to zero, and a NaN stays one.
HWY_INLINE Bits nearest_bfloats(Vector x) {
  const Bits bits = bits_of(x);
  const Bits is_odd = hn::ShiftRight<16>(bits) & hn::Set(naturals, 1);
  const Bits nearest = bits + hn::Set(naturals, 0x7FFF) + is_odd;
  const auto is_tiny = (bits & bits_of(splat(infinity))) == hn::Zero(naturals);
  const Bits number = hn::IfThenElse(is_tiny, bits & bits_of(splat(-0.0F)), nearest);
  const Bits quiet = bits | hn::Set(naturals, 0x400000);
  return upper_half(hn::IfThenElse(hn::RebindMask(naturals, hn::IsNaN(x)), quiet, number));
}

#ifdef __AVX512BF16__

/// Reaches the first values of a line, from 1 to all. The others load as zero.
class LineAccess {
 public:
  explicit LineAccess(int64_t count)
      : all_(_cvtu32_mask32(_bzhi_u32(~0U, count))),
        low_(static_cast<__mmask16>(all_)),
        high_(static_cast<__mmask16>(all_ >> lanes)) {}

  Line load(const float* source) const {
    return {{Vector{_mm512_maskz_loadu_ps(low_, source)},
             Vector{_mm512_maskz_loadu_ps(high_, source + lanes)}}};
  }
  Line load(const BFloat16* source) const {
    return {{widened(_mm256_maskz_loadu_epi16(low_, source)),
             widened(_mm256_maskz_loadu_epi16(high_, source + lanes))}};
  }
  void store(const Line& line, float* target) const {
    _mm512_mask_storeu_ps(target, low_, line.vectors[0].raw);
    _mm512_mask_storeu_ps(target + lanes, high_, line.vectors[1].raw);
  }
  void store(const Line& line, BFloat16* target) const {
    _mm512_mask_storeu_epi16(target, all_, rounded(line));
  }

  /// Writes a whole line of bfloat16.
  void stage(const float* source, uint32_t* target) const {
    _mm512_store_si512(target, rounded(load(source)));
  }
  void stage(const BFloat16* source, uint32_t* target) const {
    _mm512_store_si512(target, _mm512_maskz_loadu_epi16(all_, source));
  }

 private:
  static Vector widened(__m256i bfloats) {
    return first_of_pair(hn::PromoteTo(naturals, hn::Vec256<uint16_t>{bfloats}));
  }
  static __m512i rounded(const Line& line) {
    return reinterpret_cast<__m512i>(_mm512_cvtne2ps_pbh(line.vectors[1].raw, line.vectors[0].raw));
  }

  __mmask32 all_;
  __mmask16 low_;
  __mmask16 high_;
};

#else

/// The same in plain loops, for the tests' stand-in for AMX.
class LineAccess {
 public:
  explicit LineAccess(int64_t count) : count_(count) {}

  Line load(const float* source) const {
    Line line = zero_line();
    __builtin_memcpy(static_cast<void*>(&line), source, count_ * sizeof(float));
    return line;
  }
  Line load(const BFloat16* source) const {
    uint32_t words[chunk_side]{};
    for (int64_t i = 0; i < count_; ++i) words[i] = uint32_t{source[i].bits} << 16;
    return load(reinterpret_cast<const float*>(words));
  }
  void store(const Line& line, float* target) const {
    __builtin_memcpy(target, &line, count_ * sizeof(float));
  }
  void store(const Line& line, BFloat16* target) const {
    uint32_t words[chunk_side];
    for (int v = 0; v < line_vectors; ++v)
      hn::StoreU(nearest_bfloats(line.vectors[v]), naturals, words + v * lanes);
    for (int64_t i = 0; i < count_; ++i) target[i].bits = words[i] >> 16;
  }

  template <typename Element>
  void stage(const Element* source, uint32_t* target) const {
    BFloat16 line[chunk_side]{};
    store(load(source), line);
    __builtin_memcpy(target, line, sizeof line);
  }

 private:
  int64_t count_;
};

#endif

}  // namespace
}  // namespace tilewise::cpu
