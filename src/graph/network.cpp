#include "graph/network.h"

#include <algorithm>

namespace tilewise {

Lowering apply(Operator op) {
  return [op = std::move(op)](Tracer& tracer) { return tracer.emit(op, tracer.inputs()); };
}

std::vector<Value> outer_values_read(const Node& node) {
  std::vector<Value> values;
  std::set<int> inner;
  for_each_node(node, [&](const Node& each) {
    values.insert(values.end(), each.inputs.begin(), each.inputs.end());
    for (const Body& body : each.bodies) {
      values.insert(values.end(), body.outputs.begin(), body.outputs.end());
      for (const Value input : body.inputs) inner.insert(input.id);
      for (const Node& maker : body.nodes) {
        for (const Value output : maker.outputs) inner.insert(output.id);
      }
    }
  });
  std::erase_if(values, [&](Value value) { return value == Value{} || inner.contains(value.id); });
  return values;
}

bool Network::has_sequences(const Node& node) const {
  const auto is_sequence = [&](Value value) { return sequences.contains(value.id); };
  return std::ranges::any_of(node.inputs, is_sequence) ||
         std::ranges::any_of(node.outputs, is_sequence);
}

Value Network::add_constant(const Tensor& tensor) {
  const Value value = new_value();
  constants[value.id] = tensor;
  return value;
}

void Network::add_input(Port port, Value value) {
  input_ports.push_back(std::move(port));
  inputs.push_back(value);
  input_quantizations.emplace_back();
}

}  // namespace tilewise
