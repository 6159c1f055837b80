// Functions of one variable, right over the whole range of floats, infinities and NaN included.
// The polynomials are minimax fits; each comment gives the interval and the error before rounding.
#pragma once

#include "cpu/simd/vector.h"

namespace tilewise::cpu {
namespace {

/// The coefficients go from the constant term up.
template <typename... Higher>
HWY_INLINE Vector polynomial(Vector x, float lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(lowest);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(lowest));
  }
}

/// e^x = mantissa * 2^exponent, for |x| < 200.
struct Exponential {
  explicit Exponential(Vector x) {
    // Adding 1.5 * 2^23 rounds to an integer, and leaves that integer in the low bits.
    const Vector shift = splat(0x1.8p23F);
    const Vector shifted = hn::MulAdd(x, splat(1.44269504F), shift);
    const Vector n = shifted - shift;
    // ln 2 in two parts, of which the first times n is exact.
    const Vector r = hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x));
    // |r| <= ln 2 / 2: relative error 3e-9.
    mantissa =
        polynomial(r, 1, 1, 0.49999994F, 0.166665211F, 0.041668389F, 0.0083687352F, 0.00138145592F);
    exponent = hn::BitCast(integers, shifted) - hn::BitCast(integers, shift);
  }

  Vector mantissa;
  hn::Vec<Integers> exponent;
};

/// For exponents from -127, which gives 0, to 128, which gives infinity.
HWY_INLINE Vector power_of_two(hn::Vec<Integers> exponent) {
  return hn::BitCast(floats, hn::ShiftLeft<23>(exponent + hn::Set(integers, 127)));
}

HWY_INLINE Vector exp(Vector x) {
  const Exponential e(clamp(x, splat(-104), splat(89)));
  const auto half = hn::ShiftRight<1>(e.exponent);  // two steps, to reach both ends of the range
  return e.mantissa * power_of_two(half) * power_of_two(e.exponent - half);
}

/// Cheaper, but gives 0 below about 1e-38 and infinity above about 2e38.
HWY_INLINE Vector quick_exp(Vector x) {
  const Exponential e(clamp(x, splat(-88), splat(89)));
  return e.mantissa * power_of_two(e.exponent);
}

/// x / (1 + e^-t)
HWY_INLINE Vector times_sigmoid(Vector x, Vector t) {
  return x / (splat(1) + quick_exp(hn::Neg(t)));
}

HWY_INLINE Vector tanh(Vector x) {
  const Vector magnitude = hn::Abs(x);
  // |x| <= 1/2, where the other form would cancel: relative error 1e-8.
  const Vector near =
      x * polynomial(x * x, 1, -0.33333075F, 0.133249074F, -0.0529942326F, 0.0171512999F);
  const Vector far = splat(1) - times_sigmoid(splat(2), splat(-2) * magnitude);
  return hn::IfThenElse(magnitude < splat(0.5F), near, hn::CopySignToAbs(far, x));
}

/// The chance that a standard normal variable exceeds x, for x in [0, 6]: absolute error 1e-8.
HWY_INLINE Vector normal_tail(Vector x) {
  const Exponential e(polynomial(x, -0.693147182F, -0.797885716F, -0.318296999F, -0.0363891833F,
                                 0.00488905143F, -7.72266285e-05F, -0.000146044651F,
                                 3.53142641e-05F, -3.80791334e-06F, 1.63814178e-07F));
  return e.mantissa * power_of_two(e.exponent);
}

HWY_INLINE Vector erf(Vector x) {
  const Vector magnitude = hn::Abs(x);
  // x² <= 1/2, where the other form would cancel: relative error 4e-8.
  const Vector near = x * polynomial(x * x, 1.12837911F, -0.376122087F, 0.112768099F, -0.026466243F,
                                     0.00427135732F);
  const Vector tail = normal_tail(at_most(splat(6), magnitude * splat(1.41421356F)));
  const Vector far = hn::NegMulAdd(splat(2), tail, splat(1));
  return hn::IfThenElse(magnitude < splat(0.7F), near, hn::CopySignToAbs(far, x));
}

HWY_INLINE Vector gelu(Vector x) {
  const Vector magnitude = hn::Abs(x);
  const Vector shortfall =
      hn::IfThenElseZero(magnitude < splat(6), magnitude * normal_tail(magnitude));
  return at_least(hn::Zero(floats), x) - shortfall;
}

HWY_INLINE Vector hard_sigmoid(Vector x, Vector slope, Vector offset) {
  return clamp(hn::MulAdd(x, slope, offset), hn::Zero(floats), splat(1));
}

/// Applies, in place, the part of an activation that is not a clamp.
TILEWISE_KERNEL void apply_function(const Activation& activation, float* values, int64_t count) {
  const auto apply = [&](auto function) {
    for_each_vector(count, [&](int64_t i, auto access) {
      access.store(function(access.load(values + i)), values + i);
    });
  };
  const Vector alpha = splat(activation.alpha);
  const Vector beta = splat(activation.beta);
  using enum Unary::Function;
  switch (activation.function) {
    case identity:
    case relu:
    case clip: return;
    case leaky_relu:
      return apply([&](Vector x) { return hn::IfThenElse(x < hn::Zero(floats), x * alpha, x); });
    case hard_sigmoid: return apply([&](Vector x) { return cpu::hard_sigmoid(x, alpha, beta); });
    case hard_swish:
      return apply([](Vector x) { return x * cpu::hard_sigmoid(x, splat(1.0F / 6), splat(0.5F)); });
    case sigmoid: return apply([](Vector x) { return times_sigmoid(splat(1), x); });
    case silu: return apply([](Vector x) { return times_sigmoid(x, x); });
    case tanh: return apply([](Vector x) { return cpu::tanh(x); });
    case gelu: return apply([](Vector x) { return cpu::gelu(x); });
    case gelu_tanh:  // (1 + tanh u) / 2 is sigmoid(2u)
      return apply([](Vector x) {
        return times_sigmoid(x, x * polynomial(x * x, 1.59576912F, 0.0713548163F));
      });
    case erf: return apply([](Vector x) { return cpu::erf(x); });
    case exp: return apply([](Vector x) { return cpu::exp(x); });
    case sqrt: return apply([](Vector x) { return hn::Sqrt(x); });
    case reciprocal: return apply([](Vector x) { return splat(1) / x; });
    case negate: return apply([](Vector x) { return hn::Neg(x); });
    case abs: return apply([](Vector x) { return hn::Abs(x); });
  }
}

HWY_INLINE bool has_function(const Activation& activation) {
  return activation.function != Unary::Function::identity;
}

/// The same for `count` runs of `length` values that are `stride` apart.
HWY_INLINE void apply_function(const Activation& activation, float* values, int64_t length,
                               int64_t count, int64_t stride) {
  if (!has_function(activation)) return;
  if (stride == length) return apply_function(activation, values, length * count);
  for (int64_t i = 0; i < count; ++i) apply_function(activation, values + i * stride, length);
}

}  // namespace
}  // namespace tilewise::cpu
