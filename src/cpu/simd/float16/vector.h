// A vector of float16, which Highway has no arithmetic for, and the means to notice its overflow.
#pragma once

#include "cpu/simd/float16/kernels.h"
#include "cpu/simd/half/line.h"

namespace tilewise::cpu {
namespace {

/// The least magnitude that rounds to an infinite float16.
constexpr float least_f16_overflow = 65520;

struct Halves {
  float16x8_t raw;
};

HWY_INLINE Halves splat_half(float value) { return {vdupq_n_f16(static_cast<float16_t>(value))}; }

/// A bound of a clamp. One beyond the range becomes infinite without raising the overflow flag.
HWY_INLINE Halves splat_bound(float bound) {
  return splat_half(__builtin_fabsf(bound) >= least_f16_overflow ? bound * infinity : bound);
}

HWY_INLINE Halves load_as_halves(const Half* source) {
  return {vreinterpretq_f16_u16(vld1q_u16(&source->bits))};
}
HWY_INLINE Halves load_as_halves(const float* source) {
  return {nearest_halves(load_octet(source))};
}
HWY_INLINE void store_halves(Halves values, Half* target) {
  vst1q_u16(&target->bits, vreinterpretq_u16_f16(values.raw));
}

HWY_INLINE Halves operator+(Halves a, Halves b) { return {vaddq_f16(a.raw, b.raw)}; }

HWY_INLINE void accumulate(Halves& sum, Halves a, Halves b) {
  sum.raw = vfmaq_f16(sum.raw, a.raw, b.raw);
}

/// sum += a[Lane] * b. The instruction reaches only the first 16 registers for `a`.
template <int Lane>
HWY_INLINE void accumulate_lane(Halves& sum, Halves a, Halves b) {
  asm volatile("fmla %0.8h, %2.8h, %1.h[%c3]" : "+w"(sum.raw) : "x"(a.raw), "w"(b.raw), "i"(Lane));
}

/// a[Lane] * b, likewise.
template <int Lane>
HWY_INLINE Halves multiply_lane(Halves a, Halves b) {
  Halves product;
  asm volatile("fmul %0.8h, %2.8h, %1.h[%c3]"
               : "=w"(product.raw)
               : "x"(a.raw), "w"(b.raw), "i"(Lane));
  return product;
}

// These propagate NaN.
HWY_INLINE Halves at_least(Halves bound, Halves x) { return {vmaxq_f16(bound.raw, x.raw)}; }
HWY_INLINE Halves at_most(Halves bound, Halves x) { return {vminq_f16(bound.raw, x.raw)}; }

/// A sum in float16 may overflow on the way to a result that fits, and a clamp would then hide the
/// infinity. The CPU's cumulative overflow flag tells of that at no cost to the sums. The flags are
/// put back at the end.
class OverflowWatch {
 public:
  OverflowWatch() : saved_(read()) { write(saved_ & ~overflow); }
  ~OverflowWatch() { write(saved_); }
  OverflowWatch(const OverflowWatch&) = delete;
  OverflowWatch& operator=(const OverflowWatch&) = delete;

  /// In any arithmetic whose results have been stored since it was made.
  static bool saw_overflow() { return (read() & overflow) != 0; }

 private:
  static constexpr uint64_t overflow = 1 << 2;

  static uint64_t read() {
    uint64_t flags = 0;
    asm volatile("mrs %0, fpsr" : "=r"(flags) : : "memory");
    return flags;
  }
  static void write(uint64_t flags) { asm volatile("msr fpsr, %0" : : "r"(flags) : "memory"); }

  uint64_t saved_;
};

}  // namespace
}  // namespace tilewise::cpu
