// Fixed-point arithmetic. Its integers are held in doubles, which is exact, and lets every
// instruction set divide and compare them in vectors.
#pragma once

#include "cpu/simd/typed/elements.h"

namespace tilewise::cpu {
namespace {

TILEWISE_KERNEL void rescale(const Rescaling& by, const double* values, uint16_t* output,
                             int64_t count) {
  const double multiplier = by.multiplier;
  const auto divisor = static_cast<double>(int64_t{by.divisor} << by.shift);
  const double low = by.saturates ? by.low : -__builtin_inf();
  const double high = by.saturates ? by.high : __builtin_inf();
  const auto round_each = [&](const auto& round) {
    TILEWISE_INDEPENDENT for (int64_t i = 0; i < count; ++i) {
      const double whole = round(values[i] * multiplier / divisor);
      const double raised = whole > low ? whole : low;
      // The sum has the integer in the low bits of its mantissa.
      const double biased = (raised < high ? raised : high) + 0x1.8p52;
      output[i] = static_cast<uint16_t>(__builtin_bit_cast(uint64_t, biased));
    }
  };
  using enum ScaledMultiply::Rounding;
  switch (by.rounding) {
    case half_even: return round_each([](double x) { return __builtin_nearbyint(x); });
    case half_up: return round_each([](double x) { return __builtin_floor(x + 0.5); });
    case toward_zero: return round_each([](double x) { return __builtin_trunc(x); });
  }
}

/// Adds `Count` rows of weights, which lie `stride` apart, each times its input.
template <int Count>
HWY_INLINE void add_weighted_words(const int16_t* inputs, const int16_t* weights, int64_t stride,
                                   double* sums, int64_t outputs) {
  TILEWISE_INDEPENDENT for (int64_t k = 0; k < outputs; ++k) {
    double sum = sums[k];
    TILEWISE_UNROLL for (int c = 0; c < Count; ++c) sum += inputs[c] * weights[c * stride + k];
    sums[k] = sum;
  }
}

TILEWISE_KERNEL void add_fixed_point_tap(const FixedPointTap& tap) {
  if (tap.group_inputs == 1 && tap.group_outputs == 1 && tap.group_stride == 1) {
    TILEWISE_INDEPENDENT for (int64_t c = 0; c < tap.groups; ++c) {
      tap.sums[c] += tap.pixel[c] * tap.weights[c];
    }
    return;
  }
  const int64_t stride = tap.input_stride;
  for (int64_t group = 0; group < tap.groups; ++group) {
    const int16_t* inputs = tap.pixel + group * tap.group_inputs;
    const int16_t* weights = tap.weights + group * tap.group_stride;
    double* sums = tap.sums + group * tap.group_outputs;
    int64_t c = 0;
    for (; c + 4 <= tap.group_inputs; c += 4)
      add_weighted_words<4>(inputs + c, weights + c * stride, stride, sums, tap.group_outputs);
    for (; c < tap.group_inputs; ++c)
      add_weighted_words<1>(inputs + c, weights + c * stride, stride, sums, tap.group_outputs);
  }
}

}  // namespace
}  // namespace tilewise::cpu
