// The activation functions.
#include <cmath>

#include "core/element.h"
#include "core/fail.h"
#include "onnx/operators/formulas.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

using U = Unary::Function;

template <U Function>
Lowering activation(NodeReader& /*node*/) {
  return apply(Unary{Function});
}

Lowering leaky_relu(NodeReader& node) {
  return apply(Unary{U::leaky_relu, node.real("alpha", 0.01F)});
}

/// One known slope makes a LeakyRelu, which the operator before can take in.
Lowering prelu(NodeReader& /*node*/) {
  return [](Tracer& t) {
    const Term x = t.input(0);
    const Term slope = t.input(1);
    expect_to_fit(slope, "slope", x);
    const std::optional<double> number = known_number(slope);
    if (number && is_float(x.type())) return x.then(Unary{U::leaky_relu, *number});
    return combine(Binary::Function::prelu, x, slope);
  };
}

Lowering thresholded_relu(NodeReader& node) {
  return [alpha = node.real("alpha", 1)](Tracer& t) {
    const Term x = t.input(0);
    return where(is_less(x.number(alpha), x), x, x.number(0));
  };
}

Lowering shrink(NodeReader& node) {
  const float bias = node.real("bias", 0);
  const float lambda = node.real("lambd", 0.5F);
  return [=](Tracer& t) {
    const DType type = t.input(0).type();
    if (is_integer(type) && bias == 0 && lambda >= 0) {
      const Term n = t.input(0);
      return where(is_equal(n.then(Clip(-lambda, lambda)), n), n.number(0), n);
    }
    const Term x = is_float(type) ? without_half(t.input(0)) : t.input(0).cast(DType::f64);
    const Term above = where(is_less(x.number(lambda), x), x - bias, x.number(0));
    return where(is_less(x, x.number(-lambda)), x + bias, above).cast(type);
  };
}

Lowering clip(NodeReader& node) {
  if (node.opset() < 11)
    return apply(Clip(node.real("min", -INFINITY), node.real("max", INFINITY)));
  return [](Tracer& t) {
    Term x = t.input(0);
    const std::optional<double> low = t.has_input(1) ? known_number(t.input(1)) : -HUGE_VAL;
    const std::optional<double> high = t.has_input(2) ? known_number(t.input(2)) : HUGE_VAL;
    if (low && high && is_float(x.type())) return x.then(Clip(*low, *high));
    if (t.has_input(1)) x = combine(Binary::Function::max, x, t.input(1).reshape({}));
    if (t.has_input(2)) x = combine(Binary::Function::min, x, t.input(2).reshape({}));
    return x;
  };
}

Lowering elu(NodeReader& node) { return apply(Unary{U::elu, node.real("alpha", 1)}); }

Lowering selu(NodeReader& node) {
  const Unary unscaled{U::elu, node.real("alpha", 1.67326319F)};
  const float gamma = node.real("gamma", 1.05070102F);
  return [=](Tracer& t) {
    const Term x = t.input(0);
    return (without_half(x).then(unscaled) * gamma).cast(x.type());
  };
}

Lowering celu(NodeReader& node) {
  const float alpha = node.real("alpha", 1);
  require(alpha != 0, "alpha must not be 0");
  if (alpha == 1) return apply(Unary{U::elu, 1});
  return [=](Tracer& t) {
    const Term x = without_half(t.input(0));
    const Term exponent = x.then(Clip(-HUGE_VAL, 0)) / alpha;
    // Elu keeps the digits of exp(x) - 1 near zero, but is that function only below zero.
    const Term curve = alpha > 0 ? exponent.then(Unary{U::elu, 1}) : exponent.then(U::exp) - 1;
    return (x.then(U::relu) + curve * alpha).cast(t.input(0).type());
  };
}

Lowering gelu(NodeReader& node) {
  return apply(Unary{node.choice("approximate", {"none", "tanh"}) == 0 ? U::gelu : U::gelu_tanh});
}

Lowering hard_sigmoid(NodeReader& node) {
  return apply(Unary{U::hard_sigmoid, node.real("alpha", 0.2F), node.real("beta", 0.5F)});
}

Lowering swish(NodeReader& node) { return swish_with(node.real("alpha", 1)); }

}  // namespace

Lowering swish_with(float alpha) {
  if (alpha == 1) return apply(Unary{U::silu});
  return [=](Tracer& t) {
    const Term x = without_half(t.input(0));
    return (x * (x * alpha).then(U::sigmoid)).cast(t.input(0).type());
  };
}

OperatorTable activation_operators() {
  static constexpr OperatorRow rows[] = {
      {"Celu", 1, 1, celu},
      {"Clip", 1, 3, clip},
      {"Elu", 1, 1, elu},
      {"Gelu", 1, 1, gelu},
      {"HardSigmoid", 1, 1, hard_sigmoid},
      {"HardSwish", 1, 1, activation<U::hard_swish>},
      {"LeakyRelu", 1, 1, leaky_relu},
      {"Mish", 1, 1, activation<U::mish>},
      {"PRelu", 2, 2, prelu},
      {"Relu", 1, 1, activation<U::relu>},
      {"Selu", 1, 1, selu},
      {"Shrink", 1, 1, shrink},
      {"Sigmoid", 1, 1, activation<U::sigmoid>},
      {"Softplus", 1, 1, activation<U::softplus>},
      {"Softsign", 1, 1, activation<U::softsign>},
      {"Swish", 1, 1, swish},
      {"Tanh", 1, 1, activation<U::tanh>},
      {"ThresholdedRelu", 1, 1, thresholded_relu},
  };
  return rows;
}

}  // namespace tilewise::onnx
