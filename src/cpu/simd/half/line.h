// A line of chunk_side values: as floats in registers, and as floats or 16-bit floats in memory.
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
  void stage(const float* source, BFloat16* target) const {
    _mm512_store_si512(target, rounded(load(source)));
  }
  void stage(const BFloat16* source, BFloat16* target) const {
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

#elif HWY_ARCH_ARM

/// Eight values, which fill one vector of 16-bit floats or two of floats.
struct Octet {
  static constexpr int64_t size = 8;

  Vector low;
  Vector high;
};

HWY_INLINE Octet widened(float16x8_t halves) {
  return {Vector(vcvt_f32_f16(vget_low_f16(halves))), Vector(vcvt_high_f32_f16(halves))};
}
/// It is in assembly because GCC puts a move between the two intrinsics.
HWY_INLINE float16x8_t nearest_halves(const Octet& values) {
  float16x8_t halves;
  asm("fcvtn %0.4h, %1.4s\n\tfcvtn2 %0.8h, %2.4s"
      : "=&w"(halves)
      : "w"(values.low.raw), "w"(values.high.raw));
  return halves;
}

HWY_INLINE Octet load_octet(const float* source) {
  return {Whole::load(source), Whole::load(source + lanes)};
}
HWY_INLINE Octet load_octet(const Half* source) {
  return widened(vreinterpretq_f16_u16(vld1q_u16(&source->bits)));
}
HWY_INLINE Octet load_octet(const BFloat16* source) {
  const uint16x8_t bits = vld1q_u16(&source->bits);
  return {Vector(vreinterpretq_f32_u32(vshll_n_u16(vget_low_u16(bits), 16))),
          Vector(vreinterpretq_f32_u32(vshll_high_n_u16(bits, 16)))};
}

HWY_INLINE void store_octet(const Octet& values, float* target) {
  Whole::store(values.low, target);
  Whole::store(values.high, target + lanes);
}
HWY_INLINE void store_octet(const Octet& values, Half* target) {
  vst1q_u16(&target->bits, vreinterpretq_u16_f16(nearest_halves(values)));
}
HWY_INLINE void store_octet(const Octet& values, BFloat16* target) {
#ifdef __ARM_FEATURE_BF16_VECTOR_ARITHMETIC
  const uint16x8_t bits = vreinterpretq_u16_bf16(
      vcvtq_high_bf16_f32(vcvtq_low_bf16_f32(values.low.raw), values.high.raw));
#else
  const uint16x8_t bits = vuzp2q_u16(vreinterpretq_u16_u32(nearest_bfloats(values.low).raw),
                                     vreinterpretq_u16_u32(nearest_bfloats(values.high).raw));
#endif
  vst1q_u16(&target->bits, bits);
}

/// Copies fewer than eight elements, with no call.
template <typename Element>
HWY_INLINE void copy_few(const Element* source, int64_t count, Element* target) {
  TILEWISE_UNROLL for (int64_t piece = 4; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    __builtin_memcpy(static_cast<void*>(target), source, piece * sizeof(Element));
    source += piece;
    target += piece;
  }
}

// These reach the first `count` values, of any number. The others load as zero.

template <typename Element>
HWY_INLINE Octet load_octet(const Element* source, int64_t count) {
  if (HWY_LIKELY(count >= Octet::size)) return load_octet(source);
  if (count <= 0) return {hn::Zero(floats), hn::Zero(floats)};
  Element padded[Octet::size]{};
  copy_few(source, count, padded);
  return load_octet(padded);
}

template <typename Element>
HWY_INLINE void store_octet(const Octet& values, Element* target, int64_t count) {
  if (HWY_LIKELY(count >= Octet::size)) return store_octet(values, target);
  if (count <= 0) return;
  Element all[Octet::size];
  store_octet(values, all);
  copy_few(all, count, target);
}

/// The same with NEON, and for float16 too.
class LineAccess {
 public:
  explicit LineAccess(int64_t count) : count_(count) {}

  template <typename Element>
  Line load(const Element* source) const {
    Line line;
    for_each_octet([&](int first, int64_t count) {
      const Octet values = load_octet(source + first, count);
      line.vectors[first / lanes] = values.low;
      line.vectors[first / lanes + 1] = values.high;
    });
    return line;
  }

  template <typename Element>
  void store(const Line& line, Element* target) const {
    for_each_octet([&](int first, int64_t count) {
      store_octet({line.vectors[first / lanes], line.vectors[first / lanes + 1]}, target + first,
                  count);
    });
  }

  void stage(const float* source, BFloat16* target) const {
    LineAccess(chunk_side).store(load(source), target);
  }
  void stage(const BFloat16* source, BFloat16* target) const {
    for_each_octet([&](int first, int64_t count) {
      const bool is_whole = count >= Octet::size;
      vst1q_u16(&target[first].bits, is_whole ? vld1q_u16(&source[first].bits) : vdupq_n_u16(0));
      if (!is_whole && count > 0) copy_few(source + first, count, target + first);
    });
  }

 private:
  /// Calls `body(first, count)`, with the count of the values from `first` on.
  template <typename Body>
  HWY_INLINE void for_each_octet(const Body& body) const {
    if (HWY_LIKELY(count_ == chunk_side)) {
      TILEWISE_UNROLL for (int i = 0; i < chunk_side; i += Octet::size) body(i, Octet::size);
    } else {
      TILEWISE_UNROLL for (int i = 0; i < chunk_side; i += Octet::size) body(i, count_ - i);
    }
  }

  int64_t count_;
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
  void stage(const Element* source, BFloat16* target) const {
    BFloat16 line[chunk_side]{};
    store(load(source), line);
    __builtin_memcpy(static_cast<void*>(target), line, sizeof line);
  }

 private:
  int64_t count_;
};

#endif

}  // namespace
}  // namespace tilewise::cpu
