// What ONNX Runtime writes for weights of 8 bits with activations that stay floats.
#include "onnx/operators/formulas.h"
#include "onnx/operators/operators.h"
#include "onnx/operators/quantization.h"
#include "onnx/operators/scaled_products.h"

namespace tilewise::onnx {
namespace {

Lowering dynamic_quantize_matmul(NodeReader& node) {
  std::vector<Value>& inputs = node.node().inputs;
  inputs.resize(dynamic_input::column_scales);
  const std::vector<Value> columns = node.add_node_before(
      column_parameters,
      {inputs[dynamic_input::b], inputs[dynamic_input::scale], inputs[dynamic_input::zero_point]},
      2);
  inputs.insert(inputs.end(), columns.begin(), columns.end());
  return dynamic_product;
}

/// From bytes [directions,depth,4 * hidden] with their scale and zero point, the floats
/// [directions,4 * hidden,depth] that LSTM takes.
Lowered real_gate_weights(Tracer& t) {
  const Term codes = t.input(0);
  require(codes.rank() == 3, "the weights must have 3 axes, not {}", codes.shape());
  const int64_t directions = codes.size(0);
  const auto spread = [&](Term parameter) {
    const Dims per_channel{directions, codes.size(2)};
    require(parameter.shape() == Dims{directions} || parameter.shape() == per_channel,
            "a scale or zero point must be [{}] or {}, not {}", directions, per_channel,
            parameter.shape());
    return parameter.rank() == 1 ? lying_along(parameter, 0, 3) : parameter.unsqueeze(2);
  };
  return centred(codes.transpose({0, 2, 1}), spread(t.input(2)), DType::f32) * spread(t.input(1));
}

/// It runs as a float LSTM, whose input and state are not rounded to 8 bits.
Lowering dynamic_quantize_lstm(NodeReader& node) {
  std::vector<Value>& in = node.node().inputs;
  in[1] = node.add_node_before(real_gate_weights, {in[1], in[8], in[9]}, 1)[0];
  in[2] = node.add_node_before(real_gate_weights, {in[2], in[10], in[11]}, 1)[0];
  in.resize(8);
  return standard_row("LSTM")->read(node);
}

}  // namespace

OperatorTable dynamic_quantization_operators() {
  static constexpr OperatorRow rows[] = {
      {"DynamicQuantizeLSTM", 12, 12, dynamic_quantize_lstm, 3},
      {"DynamicQuantizeMatMul", 3, 5, dynamic_quantize_matmul},
      {"MatMulIntegerToFloat", 4, 7,
       [](NodeReader&) -> Lowering { return scaled_integer_product; }},
  };
  return rows;
}

}  // namespace tilewise::onnx
