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

/// For an optional bias.
HWY_INLINE bool has_denormal(const float* bias, int64_t count) {
  if (bias == nullptr) return false;
  auto found = hn::FirstN(floats, 0);
  for_each_vector(count, [&](int64_t i, auto access) {
    found = hn::Or(found, is_denormal(access.load(bias + i)));
  });
  return !hn::AllFalse(floats, found);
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

/// Runs `multiply` on a product with no addend and no clamp, and then finishes its rows.
template <typename Multiply>
HWY_INLINE void multiply_then_finish(const Gemm& gemm, const Multiply& multiply) {
  Gemm bare = gemm;
  bare.addend = nullptr;
  bare.activation = {};
  multiply(bare);
  for (int64_t row = 0; row < gemm.rows; ++row) {
    const float* residual = gemm.addend != nullptr ? gemm.addend[row] + gemm.c_offset : nullptr;
    finish_sums({gemm.c[row] + gemm.c_offset, gemm.columns, gemm.bias, residual}, gemm.activation);
  }
}

}  // namespace
}  // namespace tilewise::cpu
