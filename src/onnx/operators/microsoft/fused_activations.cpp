// Activations, and the products and convolutions that ONNX Runtime fuses with them. They are taken
// apart here, and the passes fuse them again.
#include <cmath>

#include "onnx/operators/formulas.h"
#include "onnx/operators/matrices.h"
#include "onnx/operators/operators.h"
#include "onnx/operators/windows.h"

namespace tilewise::onnx {
namespace {

using U = Unary::Function;

template <U Function>
Lowering biased_activation(NodeReader& /*node*/) {
  return [](Tracer& t) {
    const Term x = t.input(0);
    if (!t.has_input(1)) return x.then(Function);
    expect_to_fit(t.input(1), "bias", x);
    return (x + t.input(1)).then(Function);
  };
}

Lowering quick_gelu(NodeReader& node) { return swish_with(node.real("alpha", 1.702F)); }

/// The function that the attribute "activation" names.
class NamedActivation {
 public:
  /// The parameters are in the order of the standard operator's attributes.
  NamedActivation(NodeReader& node, std::optional<double> first, std::optional<double> second) {
    const std::string_view name = node.find<std::string_view>("activation").value_or("");
    const float threshold = static_cast<float>(first.value_or(1));
    const std::pair<std::string_view, Unary> functions[] = {
        {"", {}},
        {"Clip", {U::clip, first.value_or(-HUGE_VAL), second.value_or(HUGE_VAL)}},
        {"Elu", {U::elu, first.value_or(1)}},
        {"HardSigmoid", {U::hard_sigmoid, first.value_or(0.2), second.value_or(0.5)}},
        {"HardSwish", {U::hard_swish}},
        {"LeakyRelu", {U::leaky_relu, first.value_or(0.01)}},
        {"Relu", {U::relu}},
        {"ScaledTanh", {U::scaled_tanh, first.value_or(1), second.value_or(1)}},
        {"Selu", {U::elu, first.value_or(1.67326319)}},
        {"Sigmoid", {U::sigmoid}},
        {"Softplus", {U::softplus}},
        {"Softsign", {U::softsign}},
        {"Tanh", {U::tanh}},
        {"ThresholdedRelu", {U::threshold, std::nextafter(threshold, HUGE_VALF)}},
    };
    if (name == "Selu") factor_ = second.value_or(1.05070102);
    for (const auto& [known, function] : functions) {
      if (known != name) continue;
      function_ = function;
      return;
    }
    fail(ErrorKind::unsupported, "the activation \"{}\" is not supported", name);
  }

  Term operator()(Term x) const {
    const Term y = function_ == Unary{} ? x : x.then(function_);
    return factor_ == 1 ? y : y * factor_;
  }

 private:
  Unary function_;
  double factor_ = 1;
};

Lowering fused_conv(NodeReader& node) {
  const Convolution convolution(node);
  const auto given =
      node.find<std::vector<double>>("activation_params").value_or(std::vector<double>{});
  const auto parameter = [&](size_t index) {
    return index < given.size() ? std::optional(given[index]) : std::nullopt;
  };
  const NamedActivation activation(node, parameter(0), parameter(1));
  return [=](Tracer& t) {
    const Term y = convolution(t.input(0), t.input(1), t.optional_input(2));
    if (!t.has_input(3)) return activation(y);
    expect_to_fit(t.input(3), "summand", y);
    return activation(y + t.input(3));
  };
}

Lowering fused_gemm(NodeReader& node) {
  const std::optional<float> beta = node.find<float>("activation_beta");
  const std::optional<float> gamma = node.find<float>("activation_gamma");
  const NamedActivation activation(node, node.find<float>("activation_alpha"), beta ? beta : gamma);
  return [=, gemm = standard_row("Gemm")->read(node)](Tracer& t) { return activation(gemm(t)[0]); };
}

/// How an operand of FusedMatMul is transposed.
struct OperandOrder {
  bool rows_come_first;  ///< before the axes of the batch
  bool swaps_last_two;

  Term arrange(Term x) const {
    if (rows_come_first) {
      require(x.rank() >= 3, "transBatch needs 3 axes or more, not {}", x.shape());
      Dims order = all_axes(x.rank());
      order.erase(0);
      order.insert(x.rank() - 2, 0);
      x = x.transpose(order);
    }
    return transposed_if(swaps_last_two, x);
  }
};

Lowering fused_matmul(NodeReader& node) {
  const OperandOrder left{node.flag("transBatchA"), node.flag("transA")};
  const OperandOrder right{node.flag("transBatchB"), node.flag("transB")};
  const float alpha = node.real("alpha", 1);
  return [=](Tracer& t) {
    const Term a = left.arrange(t.input(0));
    const Term y = numpy_matmul(a, right.arrange(t.input(1)));
    return alpha == 1 ? y : y * alpha;
  };
}

}  // namespace

OperatorTable fused_activation_operators() {
  static constexpr OperatorRow rows[] = {
      {"BiasGelu", 2, 2, biased_activation<U::gelu>},
      {"FastGelu", 1, 2, biased_activation<U::gelu_tanh>},
      {"FusedConv", 2, 4, fused_conv},
      {"FusedGemm", 2, 3, fused_gemm},
      {"FusedMatMul", 2, 2, fused_matmul},
      {"Gelu", 1, 1, biased_activation<U::gelu>},
      {"QuickGelu", 1, 1, quick_gelu},
  };
  return rows;
}

}  // namespace tilewise::onnx
