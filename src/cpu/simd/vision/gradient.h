// Derivatives, their polar form, and the sums that optical flow makes of them.
#pragma once

#include "core/prefetch.h"
#include "cpu/simd/activation.h"
#include "cpu/simd/vision/pixels.h"

namespace tilewise::cpu {
namespace {

template <typename T>
TILEWISE_KERNEL void gradient_row(const GradientRow<T>& given) {
  constexpr hn::ScalableTag<SlopeOf<T>> tag;
  const GradientRow<T> row = given;
  const auto side = hn::Set(tag, static_cast<SlopeOf<T>>(row.side));
  const auto middle = hn::Set(tag, static_cast<SlopeOf<T>>(row.middle));
  SlopeOf<T> few[lanes_of<decltype(tag)>];
  SlopeOf<T>* const dy = row.count < lanes_of<decltype(tag)> ? few : row.dy;
  fill_row(tag, row.dx, row.count, [&](int64_t offset) {
    prefetch_line(row.upcoming + offset);
    const auto at = [&](int y, int x) {
      return load_wide(tag, row.rows[y] + x * row.channels + offset);
    };
    const auto falling = at(2, 2) - at(0, 0);
    const auto rising = at(0, 2) - at(2, 0);
    hn::StoreU(side * (falling - rising) + middle * (at(2, 1) - at(0, 1)), tag, dy + offset);
    return side * (falling + rising) + middle * (at(1, 2) - at(1, 0));
  });
  if (dy == few) __builtin_memcpy(row.dy, few, row.count * sizeof(few[0]));
}

/// Slopes of floats are scaled by a power of 2, so that their squares stay in range.
template <typename T>
HWY_INLINE Vector magnitude_of(Vector x, Vector y) {
  const auto length = [](Vector a, Vector b) { return hn::Sqrt(hn::MulAdd(a, a, b * b)); };
  if constexpr (is_byte<T>) return length(x, y);
  const Vector longer = hn::Max(hn::Abs(x), hn::Abs(y));
  const Vector scale =
      hn::IfThenElse(longer > splat(0x1p50F), splat(0x1p-80F),
                     hn::IfThenElse(longer < splat(0x1p-50F), splat(0x1p100F), splat(1)));
  const auto twice_one = hn::Set(integers, 2 * (127 << 23));
  const Vector inverse = hn::BitCast(floats, twice_one - hn::BitCast(integers, scale));
  return length(x * scale, y * scale) * inverse;
}

HWY_INLINE Vector phase_of(Vector x, Vector y) {
  constexpr float pi = 3.14159265F;
  const Vector zero = hn::Zero(floats);
  const Vector across = hn::Abs(x);
  const Vector down = hn::Abs(y);
  const Vector longer = hn::Max(across, down);
  // Neither 0 / 0 nor the quotient of two infinities may give NaN.
  const Vector t =
      hn::IfThenElse(hn::Eq(across, down), hn::IfThenElseZero(hn::Gt(longer, zero), splat(1)),
                     hn::Div(hn::Min(across, down), longer));

  // The angle is atan(t) away from the nearest axis, which is found while the quotient is awaited.
  const auto is_steep = hn::Gt(down, across);
  const auto is_left = hn::Lt(x, zero);
  const auto is_up = hn::Lt(y, zero);
  Vector axis = hn::IfThenElse(is_steep, splat(pi / 2), hn::IfThenElseZero(is_left, splat(pi)));
  axis = hn::IfThenElse(is_up, splat(2 * pi) - axis, axis);
  axis = hn::IfThenElse(hn::Or(hn::IsNaN(x), hn::IsNaN(y)), x + y, axis);
  const Vector sign = hn::IfThenElseZero(hn::Xor(hn::Xor(is_steep, is_left), is_up), splat(-0.0F));

  // The minimax fit of atan(t) / t in t² for t from 0 to 1, which errs by 2.5e-7 in the angle. Its
  // even and odd terms are summed side by side.
  const Vector square = t * t;
  const Vector fourth = square * square;
  const Vector even = polynomial(fourth, 0.999996112F, 0.198078145F, 0.0796235871F, 0.00681176726F);
  const Vector odd = polynomial(fourth, -0.333173679F, -0.132333376F, -0.033604144F);
  return hn::MulAdd(hn::MulAdd(odd, square, even), hn::Xor(t, sign), axis);
}

template <Vector (*function)(Vector, Vector), typename Slope>
TILEWISE_KERNEL void polar_row(const Slope* dx, const Slope* dy, float* output, int64_t count) {
  fill_row(floats, output, count, [&](int64_t offset) {
    return function(load_from_row(floats, dx + offset, count),
                    load_from_row(floats, dy + offset, count));
  });
}

TILEWISE_KERNEL TwoNumbers project(const float* values, const float* base, const float* dx,
                                   const float* dy, int64_t count) {
  Vector along_x = hn::Zero(floats);
  Vector along_y = hn::Zero(floats);
  for_each_vector(count, [&](int64_t offset, auto access) {
    const Vector difference = hn::Sub(access.load(values + offset), access.load(base + offset));
    along_x = hn::MulAdd(difference, access.load(dx + offset), along_x);
    along_y = hn::MulAdd(difference, access.load(dy + offset), along_y);
  });
  return {hn::GetLane(hn::SumOfLanes(floats, along_x)),
          hn::GetLane(hn::SumOfLanes(floats, along_y))};
}

}  // namespace
}  // namespace tilewise::cpu
