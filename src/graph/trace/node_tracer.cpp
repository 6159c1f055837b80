#include "graph/trace/node_tracer.h"

#include "core/fail.h"
#include "ops/describe.h"

namespace tilewise {
namespace {

constexpr size_t most_operators = 1'000'000;
constexpr size_t most_unrolled_nodes = 200'000;
constexpr size_t most_sequence_entries = 20'000'000;

}  // namespace

TensorId NodeTracer::tensor_of(Value value) {
  if (value == Value{}) return absent;
  const auto [entry, is_new] = tensors_.try_emplace(value.id);
  if (is_new) entry->second = program_->add_constant(constants_->at(value.id));
  return entry->second;
}

void NodeTracer::trace(const Node& node) {
  Tracer tracer(*this, node);
  const Lowered outputs = with_context([&] { return label_of(node.kind, node.name); },
                                       [&] { return node.lower(tracer); });
  for (size_t i = 0; i < node.outputs.size(); ++i) bind(node.outputs[i], outputs.at(i).id());
}

std::vector<TensorId> NodeTracer::trace(const Body& body, const std::vector<TensorId>& arguments) {
  effort_->unrolled_nodes += 1 + body.nodes.size();
  require(effort_->unrolled_nodes <= most_unrolled_nodes, "the loops unroll to more than {} nodes",
          most_unrolled_nodes);
  for (size_t i = 0; i < body.inputs.size(); ++i) bind(body.inputs[i], arguments.at(i));
  for (const Node& node : body.nodes) trace(node);
  std::vector<TensorId> outputs;
  outputs.reserve(body.outputs.size());
  for (const Value output : body.outputs) outputs.push_back(tensor_of(output));
  return outputs;
}

void NodeTracer::count_operator(size_t inputs) {
  effort_->operators += 1 + inputs / 8;  // a long Concat takes as much room as many steps
  require(effort_->operators <= most_operators, "the plan comes to more than {} operators",
          most_operators);
}

TensorId NodeTracer::add_sequence(DType type, std::vector<TensorId> items) {
  effort_->sequence_entries += items.size();
  require(effort_->sequence_entries <= most_sequence_entries,
          "the sequences come to more than {} entries", most_sequence_entries);
  const TensorId sequence = program_->add_tensor({type, {0}, {1}});
  sequences_[sequence] = std::move(items);
  return sequence;
}

}  // namespace tilewise
