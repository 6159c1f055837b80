// The short formulas that the recipes of several tables are made of.
#pragma once

#include <cmath>
#include <optional>

#include "core/element.h"
#include "core/fail.h"
#include "core/strides.h"
#include "graph/trace/term.h"

namespace tilewise::onnx {

/// The most numbers that a model may ask to have counted out, as in a Range. A plan stores them.
inline constexpr int64_t longest_range = int64_t{1} << 26;

inline Term is_equal(Term a, Term b) { return combine(Binary::Function::equal, a, b); }
inline Term is_less(Term a, Term b) { return combine(Binary::Function::less, a, b); }
inline Term is_at_most(Term a, Term b) { return combine(Binary::Function::less_or_equal, a, b); }

inline Term raised(Term base, double exponent) {
  return exponent == 1 ? base : combine(Binary::Function::power, base, base.number(exponent));
}

/// The value of a constant with one element, unless that is NaN.
inline std::optional<double> known_number(Term x) {
  if (!x.is_constant() || x.elements() != 1) return std::nullopt;
  const double value = x.values<double>()[0];
  return std::isnan(value) ? std::nullopt : std::optional(value);
}

/// The reduced axes stay, so that the result broadcasts against x.
inline Term reduced(Reduce::Function function, Term x, const Dims& axes) {
  return x.then(Reduce{function, axes, true});
}

/// A 16-bit float as float32, for a formula of several steps, which would overflow or lose digits.
inline Term without_half(Term x) {
  return is_half(x.type()) ? x.then_incidentally(Cast{DType::f32}) : x;
}

/// Undoes without_half, or casts to any other type.
inline Term narrowed_to(DType type, Term x) {
  return is_half(type) && x.type() == DType::f32 ? x.then_incidentally(Cast{type}) : x.cast(type);
}

/// The axes [first, rank) of x.
inline Dims axes_from(int first, Term x) {
  Dims axes;
  for (int axis = first; axis < x.rank(); ++axis) axes.push_back(axis);
  return axes;
}

/// The sizes of the axes [first, last) of x.
inline Dims sizes_between(int first, int last, Term x) {
  return Dims(std::span(x.shape().begin() + first, x.shape().begin() + last));
}

/// A vector, shaped so that it broadcasts along one axis of a tensor of that rank.
inline Term lying_along(Term vector, int axis, int rank) {
  Dims shape = Dims::filled(rank, 1);
  shape[axis] = vector.elements();
  return vector.reshape(shape);
}

/// Throws unless a parameter broadcasts against x without enlarging it.
inline void expect_to_fit(Term parameter, const char* role, Term x) {
  require(broadcast_shapes(x.shape(), parameter.shape()) == x.shape(),
          "the {} {} does not broadcast to {}", role, parameter.shape(), x.shape());
}

}  // namespace tilewise::onnx
