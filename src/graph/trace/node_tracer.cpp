#include "graph/trace/node_tracer.h"

#include "core/fail.h"
#include "ops/describe.h"

namespace tilewise {
namespace {

constexpr size_t most_operators = 1'000'000;
constexpr size_t most_unrolled = 50'000;

}  // namespace

TensorId NodeTracer::tensor_of(Value value) {
  if (value == Value{}) return absent;
  const auto [entry, is_new] = tensors_.try_emplace(value.id);
  if (is_new) {
    const Tensor& constant = constants_->at(value.id);
    entry->second = writer_.add_constant(constant, &constant);
  }
  return entry->second;
}

TensorIds NodeTracer::tensors_of(const std::vector<Value>& values) {
  TensorIds ids;
  for (const Value value : values) ids.push_back(tensor_of(value));
  return ids;
}

TensorIds NodeTracer::lower(const Node& node, std::span<const TensorId> inputs) {
  Tracer tracer(*this, node, inputs);
  const Lowered terms = with_context([&] { return label_of(node.kind, node.name); },
                                     [&] { return node.lower(tracer); });
  TensorIds outputs;
  for (size_t i = 0; i < node.outputs.size(); ++i) outputs.push_back(terms.at(i).id());
  return outputs;
}

void NodeTracer::trace(const Node& node) {
  const TensorIds outputs = lower(node, tensors_of(node.inputs));
  for (size_t i = 0; i < outputs.size(); ++i) bind(node.outputs[i], outputs[i]);
}

TensorIds NodeTracer::trace(const Body& body, const TensorIds& arguments) {
  if (body.condition != Value{}) count_unrolled(1 + body.nodes.size());
  for (size_t i = 0; i < body.inputs.size(); ++i) bind(body.inputs[i], arguments.at(i));
  for (const Node& node : body.nodes) trace(node);
  return tensors_of(body.outputs);
}

void NodeTracer::count_operator(size_t inputs) {
  operators_ += 1 + inputs / 8;  // a long Concat takes as much room as many steps
  if (operators_ <= most_operators) return;
  if (unrolled_ > 0) throw CannotUnroll{};
  fail(ErrorKind::unsupported, "the plan comes to more than {} operators", most_operators);
}

void NodeTracer::count_unrolled(size_t nodes_or_items) {
  unrolled_ += nodes_or_items;
  if (unrolled_ > most_unrolled) throw CannotUnroll{};
}

TensorId NodeTracer::add_sequence(DType type, TensorIds items) {
  count_unrolled(items.size());
  const TensorId sequence = writer_.add_tensor({type, {0}, {1}});
  if (writer_.is_overwriting()) writer_.mark_changed(sequence);  // since its items may have
  sequences_[sequence] = std::move(items);
  return sequence;
}

}  // namespace tilewise
