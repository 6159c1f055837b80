// A product flushes denormals in its sums, but its bias, residual and activation must give what
// separate steps would. These are the parts that keep denormals.
#pragma once

#include "core/float_mode.h"
#include "cpu/simd/activation.h"

namespace tilewise::cpu {
namespace {

// The tests are on the bits, so that they hold in either mode.

HWY_INLINE hn::Vec<Integers> magnitude_bits(Vector x) { return hn::BitCast(integers, hn::Abs(x)); }

HWY_INLINE auto is_denormal(Vector x) {
  const auto bits = magnitude_bits(x);
  return hn::RebindMask(
      floats, hn::And(bits > hn::Zero(integers), bits < magnitude_bits(splat(smallest_normal))));
}

/// Calls `body(vector)` for each vector of `count` floats. The last is filled up with zeros.
template <typename Body>
HWY_INLINE void scan_vectors(const float* values, int64_t count, const Body& body) {
#if HWY_ARCH_ARM
  for (; count >= line_floats; count -= line_floats, values += line_floats) {
    const float32x4x4_t line = vld1q_f32_x4(values);  // one instruction
    TILEWISE_UNROLL for (int v = 0; v < 4; ++v) body(Vector(line.val[v]));
  }
#endif
  for_each_vector(count, [&](int64_t i, auto access) { body(access.load(values + i)); });
}

/// For an optional bias.
HWY_INLINE bool has_denormal(const float* bias, int64_t count) {
  if (bias == nullptr) return false;
  auto found = hn::FirstN(floats, 0);
  scan_vectors(bias, count, [&](Vector x) { found = hn::Or(found, is_denormal(x)); });
  return !hn::AllFalse(floats, found);
}

/// Whether some addend is below 2^-100 and not zero. Only for such a one does it matter whether
/// denormals are flushed: any other is no denormal itself, and cannot cancel a sum to one.
TILEWISE_KERNEL bool has_tiny_addend(const Gemm& gemm) {
  constexpr hn::RebindToUnsigned<Floats> naturals;
  // Without the sign and negated, the bits are largest for the least magnitude other than zero.
  auto largest = hn::Zero(naturals);
  for (int64_t row = 0; row < gemm.rows; ++row) {
    scan_vectors(gemm.addend[row] + gemm.c_offset, gemm.columns, [&](Vector addend) {
      const auto bits = hn::BitCast(naturals, addend);
      largest = hn::Max(largest, hn::Zero(naturals) - (bits + bits));
    });
  }
  const auto negated_exponents = hn::BitCast(integers, hn::ShiftRight<24>(largest));
  return !hn::AllFalse(integers, negated_exponents > hn::Set(integers, 255 - (127 - 100)));
}

/// Outputs that so far hold only their sums, which began with the bias.
struct BareSums {
  float* sums;
  int64_t count;
  const float* bias;      ///< optional
  const float* residual;  ///< optional
};

/// Adds the denormals of the bias, which the sums have lost, and the residual. Then it clamps.
TILEWISE_KERNEL void finish_sums(const BareSums& run, const Activation& activation) {
  for_each_vector(run.count, [&](int64_t i, auto access) {
    Vector sum = access.load(run.sums + i);
    if (run.bias != nullptr) {
      const Vector bias = access.load(run.bias + i);
      // A sum with no terms is still the bias.
      const Vector terms = hn::IfThenZeroElse(is_denormal(sum), sum);
      sum = hn::IfThenElse(is_denormal(bias), terms + bias, sum);
    }
    if (run.residual != nullptr) sum += access.load(run.residual + i);
    access.store(clamp(sum, splat(activation.low), splat(activation.high)), run.sums + i);
  });
}

}  // namespace
}  // namespace tilewise::cpu
