// Arithmetic, comparisons, logic and casts.
#include <cmath>

#include "core/element.h"
#include "core/fail.h"
#include "onnx/operators/formulas.h"
#include "onnx/operators/operators.h"
#include "onnx/reader/scope.h"

namespace tilewise::onnx {
namespace {

using U = Unary::Function;
using B = Binary::Function;

template <U Function>
Lowering unary(NodeReader& /*node*/) {
  return apply(Unary{Function});
}

/// Over any number of inputs, from the left.
template <B Function>
Lowering binary(NodeReader& /*node*/) {
  return [](Tracer& t) {
    Term result = t.input(0);
    for (size_t i = 1; i < t.input_count(); ++i) result = combine(Function, result, t.input(i));
    return result;
  };
}

template <B Function>
Lowering swapped(NodeReader& /*node*/) {
  return [](Tracer& t) { return combine(Function, t.input(1), t.input(0)); };
}

Lowering mean(NodeReader& /*node*/) {
  return [](Tracer& t) {
    Term sum = without_half(t.input(0));
    for (size_t i = 1; i < t.input_count(); ++i) sum = sum + without_half(t.input(i));
    return (sum / static_cast<double>(t.input_count())).cast(t.input(0).type());
  };
}

/// Nothing, unless a quicker form has the same value for every x. A square root has not: it differs
/// from a power of 0.5 at -0 and at -infinity.
std::optional<Term> known_power(Term x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 3) {
    const Term wide = without_half(x);
    const Term cube = wide * wide * wide;
    return cube.type() == x.type() ? cube : cube.then_incidentally(Cast{x.type()});
  }
  if (!is_float(x.type())) return std::nullopt;
  if (exponent == -1) return x.then(U::reciprocal);
  const Term in_type_of_x = x.number(exponent);
  if (known_number(in_type_of_x) != exponent) return std::nullopt;
  return combine(B::power, x, in_type_of_x);
}

Lowering power(NodeReader& /*node*/) {
  return [](Tracer& t) {
    const Term x = t.input(0);
    const Term exponent = t.input(1);
    const std::optional<double> number = known_number(exponent);
    if (number && exponent.rank() <= x.rank()) {
      if (const std::optional<Term> result = known_power(x, *number)) return *result;
    }
    const DType type = x.type();
    const DType common = type == exponent.type()                       ? type
                         : is_float(type) || is_float(exponent.type()) ? DType::f64
                                                                       : DType::i64;
    return combine(B::power, x.cast(common), exponent.cast(common)).cast(type);
  };
}

Lowering modulus(NodeReader& node) {
  return apply(Binary{node.flag("fmod") ? B::remainder : B::modulo});
}

/// Zeros and NaN stay as they are.
Lowering sign(NodeReader& /*node*/) {
  return [](Tracer& t) {
    const Term x = t.input(0);
    if (!is_float(x.type())) return x.then(Clip(-1, 1));
    const Term zero = x.number(0);
    return where(is_less(zero, x), x.number(1), where(is_less(x, zero), x.number(-1), x));
  };
}

/// Of an integer or a bool.
Term inverted(Term x) {
  const Term all_ones = x.tracer().scalar(DType::i64, -1).cast(x.type());
  return combine(B::bit_xor, x, all_ones);
}

Lowering invert(NodeReader& /*node*/) {
  return [](Tracer& t) { return inverted(t.input(0)); };
}

Lowering is_nan(NodeReader& /*node*/) {
  return [](Tracer& t) { return inverted(is_equal(t.input(0), t.input(0))); };
}

Lowering is_infinite(NodeReader& node) {
  const bool negative = node.flag("detect_negative", true);
  const bool positive = node.flag("detect_positive", true);
  return [=](Tracer& t) {
    const Term x = t.input(0);
    require(is_float(x.type()), "it takes floats, not {}", x.type());
    if (!negative && !positive) return t.scalar(DType::boolean, 0).expand(x.shape());
    const Term infinity = x.number(positive ? HUGE_VAL : -HUGE_VAL);
    return is_equal(negative && positive ? x.then(U::abs) : x, infinity);
  };
}

/// These apply to 8-bit floats alone.
void ignore_rounding(NodeReader& node) {
  node.ignore("saturate");
  node.ignore("round_mode");
}

Lowering cast(NodeReader& node) {
  ignore_rounding(node);
  const DType type = dtype_from(node.required_integer("to"));
  return [=](Tracer& t) { return t.input(0).cast(type); };
}

Lowering cast_like(NodeReader& node) {
  node.reads_only_shapes(1);
  ignore_rounding(node);
  return [](Tracer& t) { return t.input(0).cast(t.input(1).type()); };
}

Lowering identity(NodeReader& node) {
  const Value input = node.node().inputs[0];
  require(input != Value{}, "its input 0 is missing");
  if (node.scope().is_sequence(input)) node.takes_sequence(0);
  node.mark_as_identity();
  return {};
}

Lowering dropout(NodeReader& node) {
  node.ignore("ratio");
  node.ignore("seed");
  node.needs_elements(2);
  const bool has_mask = node.output_count() > 1;
  const bool mask_is_bool = node.opset() >= 10;
  return [=](Tracer& t) -> Lowered {
    require_supported(
        !t.has_input(2) || only_value(t.input(2), "training_mode") == Scalar(int64_t{0}),
        "training mode is not supported");
    const Term x = t.input(0);
    if (!has_mask) return x;
    return {x, t.scalar(mask_is_bool ? DType::boolean : x.type(), 1).expand(x.shape())};
  };
}

}  // namespace

OperatorTable elementwise_operators() {
  static constexpr OperatorRow rows[] = {
      {"Abs", 1, 1, unary<U::abs>},
      {"Acos", 1, 1, unary<U::acos>},
      {"Add", 2, 2, binary<B::add>},
      {"And", 2, 2, binary<B::bit_and>},
      {"Asin", 1, 1, unary<U::asin>},
      {"Atan", 1, 1, unary<U::atan>},
      {"BitwiseAnd", 2, 2, binary<B::bit_and>},
      {"BitwiseNot", 1, 1, invert},
      {"BitwiseOr", 2, 2, binary<B::bit_or>},
      {"BitwiseXor", 2, 2, binary<B::bit_xor>},
      {"Cast", 1, 1, cast},
      {"CastLike", 2, 2, cast_like},
      {"Ceil", 1, 1, unary<U::ceil>},
      {"Cos", 1, 1, unary<U::cos>},
      {"Div", 2, 2, binary<B::divide>},
      {"Dropout", 1, 3, dropout, 2},
      {"Equal", 2, 2, binary<B::equal>},
      {"Erf", 1, 1, unary<U::erf>},
      {"Exp", 1, 1, unary<U::exp>},
      {"Floor", 1, 1, unary<U::floor>},
      {"Greater", 2, 2, swapped<B::less>},
      {"GreaterOrEqual", 2, 2, swapped<B::less_or_equal>},
      {"Identity", 1, 1, identity},
      {"IsInf", 1, 1, is_infinite},
      {"IsNaN", 1, 1, is_nan},
      {"Less", 2, 2, binary<B::less>},
      {"LessOrEqual", 2, 2, binary<B::less_or_equal>},
      {"Log", 1, 1, unary<U::log>},
      {"Max", 1, any_number, binary<B::max>},
      {"Mean", 1, any_number, mean},
      {"Min", 1, any_number, binary<B::min>},
      {"Mod", 2, 2, modulus},
      {"Mul", 2, 2, binary<B::multiply>},
      {"Neg", 1, 1, unary<U::negate>},
      {"Not", 1, 1, invert},
      {"Or", 2, 2, binary<B::bit_or>},
      {"Pow", 2, 2, power},
      {"Reciprocal", 1, 1, unary<U::reciprocal>},
      {"Round", 1, 1, unary<U::round>},
      {"Sign", 1, 1, sign},
      {"Sin", 1, 1, unary<U::sin>},
      {"Sqrt", 1, 1, unary<U::sqrt>},
      {"Sub", 2, 2, binary<B::subtract>},
      {"Sum", 1, any_number, binary<B::add>},
      {"Where", 3, 3, [](NodeReader&) { return apply(Where{}); }},
      {"Xor", 2, 2, binary<B::bit_xor>},
  };
  return rows;
}

}  // namespace tilewise::onnx
