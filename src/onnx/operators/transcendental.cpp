// The trigonometric and hyperbolic functions that have no kernel. Each formula avoids cancellation
// near zero, and overflows only where its result does.
#include <numbers>

#include "onnx/operators/formulas.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

using U = Unary::Function;

/// Beyond this, x² ± 1 rounds to x² even in float64.
constexpr double negligible_one = 1e9;

/// The value at x of an odd function, from its value at |x|. It keeps the sign of a zero.
Term odd_extension(Term x, Term at_magnitude) {
  const Term zero = x.number(0);
  return where(is_less(zero, x), at_magnitude,
               where(is_equal(x, zero), x, at_magnitude.then(U::negate)));
}

/// exp(x) - 1 where x is at most 0.
Term expm1_below_zero(Term x) { return x.then(Unary{U::elu, 1}); }

Term expm1_of(Term x) {
  const Term above = expm1_below_zero(x.then(U::negate)).then(U::negate) * x.then(U::exp);
  return where(is_less(x.number(0), x), above, expm1_below_zero(x));
}

/// The factor x / ((1 + x) - 1) makes up for the rounding of the sum.
Term log1p_of(Term x) {
  const Term sum = x + 1;
  const Term rounded = sum - 1;
  const Term logarithm = sum.then(U::log);
  return where(is_equal(rounded, x.number(0)), x,
               where(is_equal(rounded, x), logarithm, logarithm * (x / rounded)));
}

Term tan_of(Term x) { return x.then(U::sin) / x.then(U::cos); }

/// exp(x) / 2, which is still finite just after exp(x) overflows.
Term half_exp(Term x) {
  const Term root = (x * 0.5).then(U::exp);
  return root * 0.5 * root;
}

Term sinh_of(Term x) {
  const Term magnitude = x.then(U::abs);
  return odd_extension(x, half_exp(magnitude) * expm1_below_zero(magnitude * -2).then(U::negate));
}

Term cosh_of(Term x) {
  const Term larger = half_exp(x.then(U::abs));
  return larger + x.number(0.25) / larger;
}

/// log(2x) where x is so large that asinh and acosh come to that, and `otherwise` elsewhere.
Term log_of_double_if_large(Term x, Term otherwise) {
  return where(is_less(x.number(negligible_one), x), x.then(U::log) + std::numbers::ln2, otherwise);
}

Term asinh_of(Term x) {
  const Term magnitude = x.then(U::abs);
  const Term square = x * x;
  const Term moderate = log1p_of(magnitude + square / ((square + 1).then(U::sqrt) + 1));
  return odd_extension(x, log_of_double_if_large(magnitude, moderate));
}

Term acosh_of(Term x) {
  const Term excess = x - 1;
  return log_of_double_if_large(x, log1p_of(excess + excess.then(U::sqrt) * (x + 1).then(U::sqrt)));
}

Term atanh_of(Term x) {
  const Term magnitude = x.then(U::abs);
  return odd_extension(x, log1p_of(magnitude * 2 / (x.number(1) - magnitude)) * 0.5);
}

template <Term (*Function)(Term)>
Lowering real_function(NodeReader& /*node*/) {
  return [](Tracer& t) {
    const Term x = t.input(0);
    require(is_float(x.type()), "it takes floats, not {}", x.type());
    return Function(without_half(x)).cast(x.type());
  };
}

}  // namespace

OperatorTable transcendental_operators() {
  static constexpr OperatorRow rows[] = {
      {"Acosh", 1, 1, real_function<acosh_of>}, {"Asinh", 1, 1, real_function<asinh_of>},
      {"Atanh", 1, 1, real_function<atanh_of>}, {"Cosh", 1, 1, real_function<cosh_of>},
      {"Expm1", 1, 1, real_function<expm1_of>}, {"Log1p", 1, 1, real_function<log1p_of>},
      {"Sinh", 1, 1, real_function<sinh_of>},   {"Tan", 1, 1, real_function<tan_of>},
  };
  return rows;
}

}  // namespace tilewise::onnx
