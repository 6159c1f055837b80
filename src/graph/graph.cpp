#include <tilewise/graph.h>

#include <algorithm>

#include "core/fail.h"
#include "core/strides.h"
#include "graph/network.h"
#include "ops/describe.h"

namespace tilewise {
namespace {

void expect_own(const Network& network, Value value) {
  require(value.id >= 0 && value.id < network.value_count, "the graph has no value {}", value.id);
}

void expect_new(const std::vector<Port>& ports, const std::string& name, const char* role) {
  const auto has_name = [&](const Port& port) { return port.name == name; };
  require(std::none_of(ports.begin(), ports.end(), has_name),
          "the graph already has an {} called \"{}\"", role, name);
}

}  // namespace

std::string to_string(const Port& port) {
  std::string text(port.type ? to_string(*port.type) : "?");
  if (!port.shape) return text + "[...]";
  std::string sizes;
  for (const Extent& extent : *port.shape) {
    const std::string dynamic = extent.name.empty() ? "?" : extent.name;
    sizes += (sizes.empty() ? "" : ",") + (extent.size ? std::to_string(*extent.size) : dynamic);
  }
  return formatted("{}[{}]", text, sizes);
}

Graph::Graph() : network_(std::make_unique<Network>()) {}
Graph::Graph(Graph&&) noexcept = default;
Graph& Graph::operator=(Graph&&) noexcept = default;
Graph::~Graph() = default;

Value Graph::input(const std::string& name, DType type, const std::vector<Extent>& shape,
                   std::optional<Quantization> quantization) {
  expect_new(network_->input_ports, name, "input");
  TensorInfo example{.type = type, .quantization = quantization};
  for (const Extent& extent : shape) example.shape.push_back(extent.size.value_or(1));
  with_strides(example);  // throws if no tensor can be like that
  network_->input_ports.push_back({name, type, shape});
  network_->input_quantizations.push_back(quantization);
  return network_->inputs.emplace_back(network_->new_value());
}

Value Graph::constant(const Tensor& tensor) { return network_->add_constant(tensor.to_host()); }

Value Graph::add(const Operator& op, const std::vector<Value>& inputs, const std::string& name) {
  for (const Value input : inputs) expect_own(*network_, input);
  const Value output = network_->new_value();
  network_->nodes.push_back({std::string(name_of(op)), name, apply(op), inputs, {output}});
  return output;
}

void Graph::output(const std::string& name, Value value) {
  expect_own(*network_, value);
  expect_new(network_->output_ports, name, "output");
  network_->output_ports.push_back({name});
  network_->outputs.push_back(value);
}

}  // namespace tilewise
