// What ONNX Runtime's quantiser writes beside QLinearConv, in the domain com.microsoft. Each is a
// standard operator between DequantizeLinear and QuantizeLinear, which the passes then fuse.
#include "core/fail.h"
#include "onnx/operators/formulas.h"
#include "onnx/operators/operators.h"
#include "onnx/operators/quantization.h"

namespace tilewise::onnx {
namespace {

/// Gives a standard operator's result for other operands than the node's inputs.
using FloatRecipe = std::function<Term(Tracer&, const Terms& operands)>;

FloatRecipe on_operands(Lowering lowering) {
  return [recipe = std::move(lowering)](Tracer& t, const Terms& operands) {
    Tracer inner = t.with_inputs(operands);
    return Term(t, recipe(inner)[0].id());
  };
}

FloatRecipe read_as(std::string_view name, NodeReader& node) {
  return on_operands(standard_row(name)->read(node));
}

/// A tensor is followed by its scale and its zero point.
Term real_input(Tracer& t, size_t index) {
  const Term x = t.input(index);
  return dequantized(x, per_tensor(t.input(index + 1)), per_tensor(zero_point_of(x, index + 2)));
}

/// By the scale at that index and the zero point after it, whose default has the type of `like`.
Term quantized_result(Term y, size_t index, Term like) {
  return quantized(y, per_tensor(y.tracer().input(index)),
                   per_tensor(zero_point_of(like, index + 1)));
}

/// The inputs are `count` quantised tensors, and then the output's scale and zero point.
Lowering between_quantizers(FloatRecipe on_floats, size_t count = 1) {
  return [count, recipe = std::move(on_floats)](Tracer& t) {
    Terms operands;
    for (size_t i = 0; i < count; ++i) operands.push_back(real_input(t, 3 * i));
    return quantized_result(recipe(t, operands), 3 * count, t.input(0));
  };
}

Lowering between_quantizers(std::string_view name, NodeReader& node, size_t count = 1) {
  return between_quantizers(read_as(name, node), count);
}

Lowering qlinear_pooling(std::string_view name, NodeReader& node) {
  require_supported(!node.flag("channels_last"), "channels_last is not supported");
  return between_quantizers(name, node);
}

Lowering qlinear_softmax(NodeReader& node) {
  const bool flattens = node.integer("opset", node.opset()) < 13;
  return between_quantizers(on_operands(softmax_along(node.axis(-1), flattens)));
}

Lowering qlinear_concat(NodeReader& node) {
  return [recipe = read_as("Concat", node)](Tracer& t) {
    Terms operands{real_input(t, 2)};
    for (size_t i = 5; i < t.input_count(); i += 3) operands.push_back(real_input(t, i));
    return quantized_result(recipe(t, operands), 0, t.input(2));
  };
}

/// B may have parameters for each column. C counts steps of the sums. The output may be float.
Lowering qgemm(NodeReader& node) {
  const float alpha = node.real("alpha", 1);
  const Granularity columns{.axis = node.flag("transB") ? 0 : 1};
  return [=, recipe = read_as("Gemm", node)](Tracer& t) {
    const Term b = t.input(3);
    const Term b_scale = t.input(4);
    Terms operands{real_input(t, 0), dequantized(b, columns.spread(b_scale, b),
                                                 columns.spread(zero_point_of(b, 5), b))};
    if (t.has_input(6))
      operands.push_back(t.input(6).cast(DType::f32) * (per_tensor(t.input(1)) * b_scale * alpha));
    const Term y = recipe(t, operands);
    return t.has_input(7) ? quantized_result(y, 7, t.input(0)) : y;
  };
}

}  // namespace

OperatorTable qlinear_operators() {
  static constexpr OperatorRow rows[] = {
      {"DequantizeLinear", 2, 3,
       [](NodeReader& node) { return standard_row("DequantizeLinear")->read(node); }},
      {"QGemm", 6, 9, qgemm},
      {"QLinearAdd", 7, 8, [](NodeReader& node) { return between_quantizers("Add", node, 2); }},
      {"QLinearAveragePool", 4, 5,
       [](NodeReader& node) { return qlinear_pooling("AveragePool", node); }},
      {"QLinearConcat", 5, any_number, qlinear_concat},
      {"QLinearGlobalAveragePool", 5, 5,
       [](NodeReader& node) { return qlinear_pooling("GlobalAveragePool", node); }},
      {"QLinearLeakyRelu", 4, 5,
       [](NodeReader& node) { return between_quantizers("LeakyRelu", node); }},
      {"QLinearMul", 7, 8, [](NodeReader& node) { return between_quantizers("Mul", node, 2); }},
      {"QLinearSigmoid", 4, 5,
       [](NodeReader& node) { return between_quantizers("Sigmoid", node); }},
      {"QLinearSoftmax", 5, 5, qlinear_softmax},
      {"QuantizeLinear", 2, 3,
       [](NodeReader& node) { return standard_row("QuantizeLinear")->read(node); }},
  };
  return rows;
}

}  // namespace tilewise::onnx
