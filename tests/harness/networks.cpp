#include "harness/networks.h"

#include <protozero/pbf_writer.hpp>

#include "harness/random.h"

namespace tilewise::test {
namespace {

/// A protobuf message, written a field at a time.
struct Message {
  Message& with(uint32_t field, int64_t number) {
    protozero::pbf_writer(bytes).add_int64(field, number);
    return *this;
  }
  Message& with(uint32_t field, const std::string& text) {
    protozero::pbf_writer(bytes).add_bytes(field, text);
    return *this;
  }
  Message& with(uint32_t field, const Message& inner) { return with(field, inner.bytes); }

  std::string bytes;
};

constexpr int64_t onnx_float = 1;

Message float_port(const std::string& name, const Message& shape) {
  const Message tensor_type = Message().with(1, onnx_float).with(2, shape);
  return Message().with(1, name).with(2, Message().with(1, tensor_type));
}

}  // namespace

Graph mixed_network() {
  Random random(0);
  Graph graph;
  const auto weights = [&](const Dims& shape) { return graph.constant(random.floats(shape)); };
  const Pads2d same{1, 1, 1, 1};
  const Value x = graph.input("x", DType::f32, {"batch", 16, "height", "width"});
  Value y = graph.add(Conv2d{.pads = same, .activation = Relu{}}, {x, weights({32, 16, 3, 3})});
  y = graph.add(Conv2d{.pads = same, .groups = 32}, {y, weights({32, 1, 3, 3})});
  y = graph.add(Conv2d{}, {y, weights({16, 32, 1, 1})});
  y = graph.add(Concat{1}, {x, graph.add(Unary{Unary::Function::tanh}, {y})});
  y = graph.add(Pool2d{.kernel = {3, 3}, .stride = {2, 2}, .pads = same}, {y});
  y = graph.add(Deconv2d{.stride = {2, 2}}, {y, weights({32, 8, 2, 2})});
  y = graph.add(Reduce{.axes = {2, 3}}, {y});
  graph.output("y", graph.add(MatMul{}, {y, weights({8, 5})}));
  return graph;
}

Inputs broadcast_ones(int64_t height, int64_t width) {
  static const float one = 1;
  return {{"x", Tensor::borrow({.shape = {1, 16, height, width}, .strides = {0, 0, 0, 0}}, &one)}};
}

Graph transformer_network(int layers) {
  Random random(0);
  Graph graph;
  const auto weights = [&](const Dims& shape) { return graph.constant(random.floats(shape)); };
  Value x = graph.input("x", DType::f32, {"length", 16});
  for (int layer = 0; layer < layers; ++layer) {
    const Value scores = graph.add(MatMul{}, {x, graph.add(Transpose{{1, 0}}, {x})});
    const Value scaled = graph.add(Binary{Binary::Function::multiply}, {scores, weights({})});
    const Value mixed = graph.add(MatMul{}, {graph.add(Softmax{}, {scaled}), x});
    const Value biased =
        graph.add(Binary{}, {graph.add(MatMul{}, {mixed, weights({16, 16})}), weights({16})});
    x = graph.add(LayerNorm{}, {graph.add(Binary{}, {biased, x}), weights({16})});
  }
  graph.output("y", x);
  return graph;
}

std::string onnx_sum(const std::string& external_data) {
  Message bias = Message().with(1, 2).with(2, onnx_float).with(8, "bias");
  if (external_data.empty()) {
    const float values[] = {10, 20};
    bias.with(9, std::string(reinterpret_cast<const char*>(values), sizeof values));
  } else {
    bias.with(13, Message().with(1, "location").with(2, external_data)).with(14, 1);
  }
  const Message two = Message().with(1, 2);
  const Message rows = Message().with(1, Message().with(2, "batch")).with(1, two);
  const Message graph =
      Message()
          .with(1, Message().with(1, "x").with(1, "bias").with(2, "y").with(4, "Add"))
          .with(5, bias)
          .with(11, float_port("x", rows))
          .with(11, float_port("bias", Message().with(1, two)))
          .with(12, float_port("y", rows));
  return Message()
      .with(1, 8)
      .with(7, graph)
      .with(8, Message().with(2, 17))
      .with(14, Message().with(1, "task").with(2, "sum"))
      .bytes;
}

}  // namespace tilewise::test
