// Logarithms, sines, angles and powers, right over the whole range of floats. Each brings its
// argument near zero, where a short Taylor series is enough. A comment gives the error before
// rounding.
#pragma once

#include "cpu/simd/vector.h"

namespace tilewise::cpu {
namespace {

using Doubles = hn::Repartition<double, Floats>;
using Wide = hn::Vec<Doubles>;

constexpr Doubles doubles;
constexpr double ln_2 = 0.6931471805599453;
constexpr float not_a_number = __builtin_nanf("");

HWY_INLINE Wide wide(double value) { return hn::Set(doubles, value); }

/// `function` of the operands in double precision, half of the lanes at a time.
template <typename Function, typename... Operands>
HWY_INLINE Vector in_doubles(const Function& function, Operands... operands) {
  constexpr hn::Half<Floats> half;
  const Wide lower = function(hn::PromoteTo(doubles, hn::LowerHalf(half, operands))...);
  const Wide upper = function(hn::PromoteTo(doubles, hn::UpperHalf(half, operands))...);
  return hn::Combine(floats, hn::DemoteTo(half, upper), hn::DemoteTo(half, lower));
}

/// 1 / first + x / second + x² / third + ..., in floats or doubles.
template <typename V, typename... Rest>
HWY_INLINE V series(V x, int first, Rest... rest) {
  using Lane = hn::TFromV<V>;
  const V term = hn::Set(hn::DFromV<V>(), 1 / static_cast<Lane>(first));
  if constexpr (sizeof...(rest) == 0) {
    return term;
  } else {
    return hn::MulAdd(series(x, rest...), x, term);
  }
}

/// log(1 + f) is 2 atanh(s), for s = f / (2 + f). Since 2s = f - sf, the largest term is exact.
/// Relative error 1e-9 for f in [-1/2, 1], and 4e-14 for f in [-0.3, 0.42].
template <typename V>
HWY_INLINE V log_one_plus(V f) {
  const V two = hn::Set(hn::DFromV<V>(), 2);
  const V s = f / (two + f);
  const V square = s * s;
  const V rest = square * series(square, 3, 5, 7, 9, 11, 13, 15);
  return hn::NegMulAdd(s, hn::NegMulAdd(two, rest, f), f);
}

/// |x| as (1 + fraction) * 2^exponent, with 1 + fraction between the roots of 1/2 and 2. The
/// exponent of zero, infinity or NaN is its logarithm.
struct Binade {
  Vector fraction;
  Vector exponent;
};

HWY_INLINE Binade binade(Vector x) {
  const Vector magnitude = hn::Abs(x);
  const auto is_tiny = magnitude < splat(smallest_normal);
  const Vector normal = magnitude * hn::IfThenElse(is_tiny, splat(0x1p24F), splat(1));
  const auto bits = hn::BitCast(integers, normal);
  const auto whole = hn::ShiftRight<23>(bits - hn::BitCast(integers, splat(0.707106781F)));
  const Vector finite = hn::ConvertTo(floats, whole) - hn::IfThenElseZero(is_tiny, splat(24));
  const Vector exponent = hn::IfThenElse(magnitude < splat(infinity), finite, magnitude);
  return {hn::BitCast(floats, bits - hn::ShiftLeft<23>(whole)) - splat(1),
          hn::IfThenElse(magnitude == hn::Zero(floats), splat(-infinity), exponent)};
}

HWY_INLINE Vector log(Vector x) {
  const Binade parts = binade(x);
  const Vector result =
      hn::MulAdd(parts.exponent, splat(static_cast<float>(ln_2)), log_one_plus(parts.fraction));
  return hn::IfThenElse(x < hn::Zero(floats), splat(not_a_number), result);
}

/// e^x - 1 for |x| <= 1/2: relative error 1e-8, and 3e-10 of e^x for |x| <= ln 2 / 2.
template <typename V>
HWY_INLINE V exp_minus_one(V x) {
  return hn::MulAdd(x * x, series(x, 2, 6, 24, 120, 720, 5040, 40320), x);
}

/// As C's powf. It is rounded once, so that a power which is a float comes out exactly.
HWY_INLINE Vector power(Vector x, Vector y) {
  const auto raise = [](Wide fraction, Wide exponent, Wide times) {
    const Wide unbounded = times * hn::MulAdd(log_one_plus(fraction), wide(1 / ln_2), exponent);
    const Wide t = hn::IfThenElse(hn::Abs(unbounded) > wide(200),
                                  hn::CopySignToAbs(wide(200), unbounded), unbounded);
    // The sum is rounded to an integer, whose low bits are the biased exponent of 2^round(t).
    const Wide shift = wide(0x1.8p52 + 1023);
    const Wide shifted = t + shift;
    const auto bits = hn::BitCast(hn::RebindToUnsigned<Doubles>(), shifted);
    const Wide scale = hn::BitCast(doubles, hn::ShiftLeft<52>(bits));
    return hn::MulAdd(exp_minus_one((t - (shifted - shift)) * wide(ln_2)), scale, scale);
  };
  const Binade parts = binade(x);
  const Vector zero = hn::Zero(floats);
  const Vector half = y * splat(0.5F);
  const auto whole = hn::Floor(y) == y;
  const auto odd = hn::And(whole, hn::Floor(half) < half);
  const auto imaginary = hn::AndNot(whole, hn::And(x<zero, x> splat(-infinity)));
  const auto one = hn::Or(hn::Or(y == zero, x == splat(1)), hn::And(whole, x == splat(-1)));
  const Vector magnitude =
      hn::IfThenElse(one, splat(1), in_doubles(raise, parts.fraction, parts.exponent, y));
  return hn::IfThenElse(imaginary, splat(not_a_number),
                        hn::CopySignToAbs(magnitude, hn::IfThenElseZero(odd, x)));
}

/// Up to here, a count of quarter turns times the first part of π/2 is exact.
constexpr float largest_angle = 0x1p17F;

/// sin(x + quarters * π/2), for x from 0 to the largest angle.
HWY_INLINE Vector turned_sine(Vector x, int quarters) {
  const auto turns = hn::NearestInt(x * splat(0.636619772F));
  const auto reduce = [](Wide angle, Wide n) {
    const Wide rough = hn::NegMulAdd(n, wide(0x1.921fb544p0), angle);
    return hn::NegMulAdd(n, wide(6.077100506506192e-11), rough);
  };
  // |r| <= 0.81: relative error 3e-9.
  const Vector r = in_doubles(reduce, x, hn::ConvertTo(floats, turns));
  const Vector square = r * r;
  const Vector sine = hn::MulAdd(r * square, series(square, -6, 120, -5040, 362880), r);
  const Vector cosine = series(square, 1, -2, 24, -720, 40320, -3628800);
  const auto quadrant = turns + hn::Set(integers, quarters);
  const auto odd = hn::RebindMask(floats, hn::TestBit(quadrant, hn::Set(integers, 1)));
  const Vector sign = hn::And(hn::BitCast(floats, hn::ShiftLeft<30>(quadrant)), splat(-0.0F));
  return hn::Xor(hn::IfThenElse(odd, cosine, sine), sign);
}

/// `results`, but with the C library's wherever x is beyond the largest angle.
HWY_INLINE Vector mend_large_angles(Vector x, Vector results, float (*function)(float)) {
  if (hn::AllFalse(floats, hn::Abs(x) > splat(largest_angle))) return results;
  float angles[lanes];
  float mended[lanes];
  Whole::store(x, angles);
  Whole::store(results, mended);
  for (int64_t i = 0; i < lanes; ++i) {
    if (__builtin_fabsf(angles[i]) > largest_angle) mended[i] = function(angles[i]);
  }
  return Whole::load(mended);
}

HWY_INLINE Vector sin(Vector x) {
  const Vector results = hn::Xor(turned_sine(hn::Abs(x), 0), hn::And(x, splat(-0.0F)));
  return mend_large_angles(x, results, [](float angle) { return __builtin_sinf(angle); });
}

HWY_INLINE Vector cos(Vector x) {
  return mend_large_angles(x, turned_sine(hn::Abs(x), 1),
                           [](float angle) { return __builtin_cosf(angle); });
}

constexpr float half_turn = 3.14159265F;

/// The angle of a point whose coordinates are not negative. It is measured from whichever is
/// nearest of the two axes and the diagonal, so that its tangent t is at most 0.42: relative error
/// 7e-9.
HWY_INLINE Vector angle_of(Vector x, Vector y) {
  const auto is_steep = y > x * splat(2.41421356F);
  const auto is_flat = y < x * splat(0.414213562F);
  const auto by_region = [&](Vector flat, Vector diagonal, Vector steep) {
    return hn::IfThenElse(is_steep, steep, hn::IfThenElse(is_flat, flat, diagonal));
  };
  const Vector t = by_region(y, y - x, hn::Neg(x)) / by_region(x, y + x, y);
  const Vector square = t * t;
  const Vector rest = hn::MulAdd(t * square, series(square, -3, 5, -7, 9, -11, 13, -15, 17), t);
  return by_region(hn::Zero(floats), splat(half_turn / 4), splat(half_turn / 2)) + rest;
}

/// The root of 1 - x², without cancellation.
HWY_INLINE Vector other_leg(Vector x) { return hn::Sqrt((splat(1) - x) * (splat(1) + x)); }

HWY_INLINE Vector atan(Vector x) { return hn::CopySign(angle_of(splat(1), hn::Abs(x)), x); }
HWY_INLINE Vector asin(Vector x) { return hn::CopySign(angle_of(other_leg(x), hn::Abs(x)), x); }

HWY_INLINE Vector acos(Vector x) {
  const Vector angle = angle_of(hn::Abs(x), other_leg(x));
  return hn::IfThenElse(x < hn::Zero(floats), splat(half_turn) - angle, angle);
}

}  // namespace
}  // namespace tilewise::cpu
