#include "onnx/reader/node_reader.h"

#include <algorithm>

#include "core/element.h"
#include "core/fail.h"
#include "onnx/reader/scope.h"

namespace tilewise::onnx {
namespace {

/// An exporter's note to itself, or what opsets before 7 had as a hint to the runtime.
bool is_annotation(std::string_view attribute, int64_t opset) {
  constexpr std::string_view hints[] = {"broadcast", "consumed_inputs", "is_test",
                                        "output_sequence"};
  return attribute.starts_with("__") || (opset < 7 && std::ranges::count(hints, attribute) > 0);
}

}  // namespace

std::optional<Integers> IntegersParameter::find(Tracer& tracer) const {
  if (!input || !tracer.has_input(*input)) return attribute;
  const Term list = tracer.input(*input);
  require(is_integer(list.type()), "\"{}\" must be integers, not {}", name, list.info());
  return list.values<int64_t>();
}

Integers IntegersParameter::get(Tracer& tracer) const {
  if (std::optional<Integers> values = find(tracer)) return *values;
  fail("\"{}\" is missing", name);
}

NodeReader::NodeReader(const NodeProto& proto, Scope& scope, Node& node)
    : proto_(&proto),
      opset_(scope.opset()),
      scope_(&scope),
      node_(&node),
      read_(proto.attributes.size()),
      given_inputs_(node.inputs),
      takes_sequence_(node.inputs.size()) {}

bool NodeReader::has_input(size_t index) const {
  return index < given_inputs_.size() && given_inputs_[index] != Value{};
}

bool NodeReader::has_output(size_t index) const {
  return index < output_count() && !proto_->outputs[index].empty();
}

bool NodeReader::has_four_bits(size_t input) const {
  return has_input(input) && scope_->four_bit_values().contains(given_inputs_[input]);
}

const AttributeProto* NodeReader::take(std::string_view name) {
  for (size_t i = 0; i < read_.size(); ++i) {
    if (proto_->attributes[i].name != name) continue;
    read_[i] = true;
    return &proto_->attributes[i];
  }
  return nullptr;
}

void NodeReader::fail_on_kind(std::string_view name) {
  fail("the attribute \"{}\" has the wrong type", name);
}

int64_t NodeReader::integer(std::string_view name, int64_t otherwise) {
  return find<int64_t>(name).value_or(otherwise);
}

int64_t NodeReader::required_integer(std::string_view name) {
  if (const std::optional<int64_t> value = find<int64_t>(name)) return *value;
  fail("the attribute \"{}\" is missing", name);
}

bool NodeReader::flag(std::string_view name, bool otherwise) {
  return integer(name, otherwise ? 1 : 0) != 0;
}

int NodeReader::axis(int otherwise) {
  const int64_t value = integer("axis", otherwise);
  require(value >= -max_rank && value <= max_rank, "axis {} is out of range", value);
  return static_cast<int>(value);
}

float NodeReader::real(std::string_view name, float otherwise) {
  return find<float>(name).value_or(otherwise);
}

std::optional<Tensor> NodeReader::tensor(std::string_view name) {
  const std::optional<TensorProto> proto = find<TensorProto>(name);
  return proto ? std::optional(scope_->tensors().read(*proto)) : std::nullopt;
}

size_t NodeReader::choice(std::string_view name, std::initializer_list<std::string_view> options) {
  const std::string_view value = find<std::string_view>(name).value_or("");
  if (value.empty()) return 0;
  const auto* found = std::find(options.begin(), options.end(), value);
  require(found != options.end(), "{} is \"{}\", but must be one of {}", name, value,
          comma_separated(options));
  return found - options.begin();
}

IntegersParameter NodeReader::parameter(const char* name, size_t input, int64_t since) {
  if (opset_ < since) {
    require(node_->inputs.size() <= input, "in opset {}, \"{}\" is an attribute, not an input",
            opset_, name);
    return {.attribute = find<Integers>(name), .name = name};
  }
  needs_elements(input);
  return {.input = input, .name = name};
}

void NodeReader::needs_elements(size_t input) {
  if (input < node_->inputs.size()) node_->parameters.push_back(input);
}

std::vector<Value> NodeReader::add_node_before(Lowering recipe, std::vector<Value> inputs,
                                               size_t outputs) {
  return scope_->add_helper({node_->kind, node_->name, std::move(recipe), std::move(inputs), {}},
                            outputs);
}

void NodeReader::count_first(Lowering recipe) {
  Node first = *node_;
  first.lower = std::move(recipe);
  node_->inputs = scope_->add_helper(std::move(first), 2);
  node_->parameters = {1};
}

void NodeReader::takes_sequence(size_t input) {
  require(scope_->is_sequence(node_->inputs.at(input)), "its input {} must be a sequence", input);
  takes_sequence_[input] = true;
}

void NodeReader::gives_sequence(size_t output) { scope_->mark_sequence(node_->outputs.at(output)); }

void NodeReader::expect_all_read() const {
  for (size_t i = 0; i < takes_sequence_.size(); ++i) {
    require(takes_sequence_[i] || !scope_->is_sequence(given_inputs_[i]),
            "its input {} must be a tensor, not a sequence", i);
  }
  for (size_t i = 0; i < read_.size(); ++i) {
    require_supported(read_[i] || is_annotation(proto_->attributes[i].name, opset_),
                      "the attribute \"{}\" is not supported in opset {}",
                      proto_->attributes[i].name, opset_);
  }
}

}  // namespace tilewise::onnx
