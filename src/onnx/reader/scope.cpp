#include "onnx/reader/scope.h"

#include <algorithm>

#include "core/fail.h"
#include "onnx/operators/operators.h"
#include "onnx/reader/node_order.h"
#include "ops/describe.h"

namespace tilewise::onnx {

constexpr int64_t newest_opset = 29;
/// For a model that names only other domains. ONNX Runtime assumes a recent one too.
constexpr int64_t assumed_opset = 26;

namespace {

/// All that the recipe of a node follows from. Nothing, if that is much.
std::optional<std::string> signature_of(const NodeProto& proto, int64_t opset, const Node& node) {
  constexpr size_t longest_attribute = 256;
  if (node.inputs.empty() || node.execute || !node.bodies.empty()) return std::nullopt;
  std::string signature =
      formatted("{} {} {} {} ", proto.domain, proto.op_type, opset, node.data_inputs);
  for (const std::string_view output : proto.outputs) signature += output.empty() ? '-' : '+';
  for (const AttributeProto& attribute : proto.attributes) {
    if (attribute.encoded.size() > longest_attribute) return std::nullopt;
    signature += formatted(" {} {}{}", attribute.encoded.size(), attribute.name, attribute.encoded);
  }
  return signature;
}

}  // namespace

Scope::Scope(Import& shared, int64_t opset, std::vector<Node>& nodes)
    : shared_(&shared), opset_(opset != 0 ? opset : assumed_opset), nodes_(&nodes) {
  require_supported(opset <= newest_opset, "it has opset {}, but only 1 to {} are supported", opset,
                    newest_opset);
}

void Scope::bind(std::string_view name, Value value) {
  require(name.empty() || values_.emplace(name, value).second, "\"{}\" is defined twice", name);
}

Value Scope::define(std::string_view name) {
  const Value value = shared_->network.new_value();
  bind(name, value);
  return value;
}

Value Scope::find(std::string_view name) const {
  if (name.empty()) return {};
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  if (outer_ == nullptr) fail("no input, initialiser or node gives \"{}\"", name);
  return outer_->find(name);
}

Value Scope::read_optional(std::string_view name) {
  const Value value = find(name);
  const auto missing = shared_->missing_outputs.find(value.id);
  if (missing != shared_->missing_outputs.end()) {
    const Import::MissingOutput& output = missing->second;
    shared_->obstacles.add_fault(output.kind, output.name,
                                 formatted("its optional output {} is not supported", output.index),
                                 ErrorKind::unsupported);
  }
  return value;
}

Value Scope::read(std::string_view name) {
  const Value value = read_optional(name);
  require(value != Value{}, "\"{}\" is needed, but was left out", name);
  return value;
}

std::map<std::string_view, Value> Scope::add_initializers(const GraphProto& graph) {
  require_supported(!graph.has_sparse_initializers, "sparse initialisers are not supported");
  const std::set<std::string_view> needed = names_read(graph);
  std::map<std::string_view, Value> values;
  for (const TensorProto& tensor : graph.initializers) {
    const Value value = values[tensor.name] = define(tensor.name);
    if (!needed.contains(tensor.name)) continue;
    const bool has_four_bits = find_four_bit_dtype(tensor.data_type).has_value();
    const auto load = [&] {
      if (has_four_bits) return add_four_bit_constant(tensor, value);
      shared_->network.constants[value.id] = tensors().read(tensor);
    };
    if (has_four_bits || find_dtype(tensor.data_type)) {
      with_context([&] { return label_of("initialiser", tensor.name); }, load);
    } else {
      shared_->obstacles.attempt("initialiser", tensor.name, load);
    }
  }
  return values;
}

void Scope::add_four_bit_constant(const TensorProto& tensor, Value value) {
  nodes_->push_back(four_bit_values().add_constant(tensor, value, tensors(), shared_->network));
}

Body Scope::read_body(const GraphProto& graph, const std::vector<bool>& sequences) {
  Body body;
  Scope inner(*shared_, opset_, body.nodes);
  inner.outer_ = this;
  inner.arguments_ = arguments_;
  inner.prefix_ = prefix_;
  const std::map<std::string_view, Value> initializers = inner.add_initializers(graph);
  for (const ValueInfoProto& input : graph.inputs) {
    if (!initializers.contains(input.name)) body.inputs.push_back(inner.define(input.name));
  }
  require(body.inputs.size() == sequences.size(), "its subgraph has {} inputs, but must have {}",
          body.inputs.size(), sequences.size());
  for (size_t i = 0; i < sequences.size(); ++i) {
    if (sequences[i]) mark_sequence(body.inputs[i]);
  }
  inner.add_nodes(graph.nodes);
  for (const ValueInfoProto& output : graph.outputs)
    body.outputs.push_back(inner.read(output.name));
  for (const Value output : body.outputs) four_bit_values().expect_wider(output);
  return body;
}

void Scope::add_nodes(const std::vector<NodeProto>& nodes) {
  for (const NodeProto* node : in_topological_order(nodes)) {
    arguments_ == nullptr ? add_node(*node)
                          : add_node(shared_->functions.with_arguments(*node, *arguments_));
  }
}

std::string Scope::name_of(const NodeProto& node) const {
  constexpr size_t longest_name = 1000;  // each of the node's steps has a copy
  const std::string_view own =
      node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
  return (prefix_ + std::string(own.substr(0, longest_name))).substr(0, longest_name);
}

void Scope::add_node(const NodeProto& proto) {
  const std::string name = name_of(proto);
  // Even a node that is refused defines its outputs, so that their readers are not blamed.
  std::vector<Value> outputs(proto.outputs.size());
  for (Value& output : outputs) output = shared_->network.new_value();

  shared_->obstacles.attempt(proto.op_type, name, [&] {
    for (const AttributeProto& attribute : proto.attributes) {
      require(attribute.reference.empty(), "its attribute \"{}\" is a reference outside a function",
              attribute.name);
    }
    if (const FunctionProto* function = shared_->functions.find(proto))
      return add_call(proto, *function, name, outputs);
    const OperatorRow* row = find_row(proto, opset_);
    if (row == nullptr) return shared_->obstacles.add_operator(proto);
    add_operator(proto, *row, name, outputs);
  });
  for (size_t i = 0; i < outputs.size(); ++i) bind(proto.outputs[i], outputs[i]);
}

std::vector<Value> Scope::add_helper(Node node, size_t outputs) {
  node.outputs.resize(outputs);
  for (Value& output : node.outputs) output = shared_->network.new_value();
  return nodes_->emplace_back(std::move(node)).outputs;
}

std::vector<Value> Scope::add_shared_helper(Node node, size_t outputs) {
  std::string key = node.name;
  for (size_t i = 0; i < std::min(node.inputs.size(), node.data_inputs); ++i)
    key += formatted(" {}", node.inputs[i].id);
  const auto [entry, is_new] = shared_helpers_.try_emplace(key);
  if (is_new) entry->second = add_helper(std::move(node), outputs);
  return entry->second;
}

void Scope::add_operator(const NodeProto& proto, const OperatorRow& row, const std::string& name,
                         std::vector<Value>& outputs) {
  Node node{std::string(proto.op_type), name, {}, {}, outputs};
  require(proto.inputs.size() >= row.fewest_inputs && proto.inputs.size() <= row.most_inputs,
          "it cannot have {} inputs", proto.inputs.size());
  require(!proto.outputs.empty(), "it has no outputs");
  for (const std::string_view input : proto.inputs) node.inputs.push_back(read_optional(input));
  for (size_t i = row.outputs; i < node.outputs.size(); ++i)
    shared_->missing_outputs[node.outputs[i].id] = {node.kind, node.name, i};
  node.outputs.resize(std::min(node.outputs.size(), row.outputs));

  // A signature does not tell 4-bit inputs from bytes.
  const bool reads_four_bits = four_bit_values().admit(node);
  NodeReader reader(proto, *this, node);
  node.lower = row.read(reader);
  reader.expect_all_read();
  const std::optional<std::string> signature = signature_of(proto, opset_, node);
  if (signature && !reads_four_bits) node.recipe = shared_->recipe_number(*signature);
  if (reader.passes_input_on()) {
    outputs[0] = node.inputs[0];
  } else {
    nodes_->push_back(std::move(node));
  }
}

void Scope::add_call(const NodeProto& call, const FunctionProto& function, const std::string& name,
                     std::vector<Value>& outputs) {
  const Arguments arguments = shared_->functions.arguments_of(call, function);
  Scope callee(*shared_, function.opset != 0 ? function.opset : opset_, *nodes_);
  callee.arguments_ = &arguments;
  callee.prefix_ = name + "/";
  for (size_t i = 0; i < function.inputs.size(); ++i)
    callee.bind(function.inputs[i], i < call.inputs.size() ? find(call.inputs[i]) : Value{});
  callee.add_nodes(function.nodes);
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = callee.find(function.outputs[i]);
}

}  // namespace tilewise::onnx
