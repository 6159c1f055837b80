#include "graph/trace/tracer.h"

#include <algorithm>
#include <numeric>

#include "core/element.h"
#include "core/fail.h"
#include "graph/trace/folding.h"
#include "graph/trace/node_tracer.h"
#include "ops/infer.h"
#include "ops/movement.h"
#include "reference/numbers.h"
#include "reference/reference.h"

namespace tilewise {
namespace {

/// The first of constant indices that count up by one within the axis. A slice costs nothing, and
/// PyTorch's exporter writes as_strided as such a Gather.
std::optional<int64_t> start_of_run(Term indices, int64_t size) {
  const std::optional<Tensor>& constant = indices.tracer().program()[indices.id()].constant;
  if (!constant || indices.elements() == 0 || indices.elements() > size ||
      !has_distinct_elements(indices.info()))
    return std::nullopt;
  const std::vector<int64_t> values = reference::read<int64_t>(*constant);
  const int64_t start = values[0] < 0 ? values[0] + size : values[0];
  if (start < 0 || start > size - std::ssize(values)) return std::nullopt;
  for (int64_t i = 1; i < std::ssize(values); ++i) {
    if (values[i] != values[0] + i) return std::nullopt;
  }
  return start;
}

TensorIds ids_of(const Terms& terms) {
  TensorIds ids;
  for (const Term term : terms) ids.push_back(term.id());
  return ids;
}

}  // namespace

Tracer::Tracer(NodeTracer& nodes, const Node& node, std::span<const TensorId> inputs)
    : nodes_(&nodes),
      node_(&node),
      program_(&nodes.writer().program()),
      inputs_(inputs.begin(), inputs.end()) {
  while (!inputs_.empty() && inputs_.back() == absent) inputs_.pop_back();
}

Term Tracer::input(size_t index) {
  require(has_input(index), "its input {} is missing", index);
  return {*this, inputs_[index]};
}

Terms Tracer::inputs() {
  Terms all;
  for (size_t index = 0; index < inputs_.size(); ++index) all.push_back(input(index));
  return all;
}

std::optional<Term> Tracer::optional_input(size_t index) {
  return has_input(index) ? std::optional(input(index)) : std::nullopt;
}

Tracer Tracer::with_inputs(const Terms& inputs) const {
  Tracer other = *this;
  other.inputs_ = ids_of(inputs);
  return other;
}

Term Tracer::constant(const Tensor& tensor) {
  return {*this, nodes_->writer().add_constant(tensor)};
}

Term Tracer::scalar(DType type, double value) { return constant(scalar_tensor(type, value)); }

Term Tracer::indices(int64_t count) {
  const Tensor tensor({DType::i64, {count}});
  std::iota(tensor.data<int64_t>(), tensor.data<int64_t>() + count, 0);
  return constant(tensor);
}

Term Tracer::emit(const Operator& op, const Terms& inputs) { return emit(op, inputs, false); }

Term Tracer::emit_incidental(const Operator& op, const Terms& inputs) {
  return emit(op, inputs, true);
}

Term Tracer::emit(const Operator& op, const Terms& inputs, bool is_incidental) {
  nodes_->count_operator(inputs.size());
  SmallVector<TensorInfo, 4> several;
  for (const Term input : inputs) {
    if (inputs.size() > 1) several.push_back(input.info());
  }
  const Infos infos = inputs.size() == 1 ? Infos(&inputs[0].info(), 1) : several;
  const TensorInfo output = inferred_output(op, infos);
  // With no step, no weights are laid out for a count of zero.
  if (output.elements() == 0) return constant(Tensor(output));
  if (const auto* gather = std::get_if<Gather>(&op)) {
    if (const auto start = start_of_run(inputs[1], inputs[0].size(gather->axis)))
      return inputs[0]
          .slice(gather->axis, *start, *start + inputs[1].elements())
          .reshape(output.shape);
  }
  if (const std::optional<Term> folded = fold(op, inputs, infos, output)) return *folded;
  return {*this, nodes_->writer().add_step(node_->name, op, ids_of(inputs), output, is_incidental)};
}

std::optional<Term> Tracer::fold(const Operator& op, const Terms& inputs, Infos infos,
                                 const TensorInfo& output) {
  if (!std::ranges::all_of(inputs, &Term::is_constant)) return std::nullopt;
  if (const std::optional<View> view = is_view(op) ? view_of(op, infos[0]) : std::nullopt) {
    const ProgramTensor& viewed = (*program_)[inputs[0].id()];
    return Term(*this, nodes_->writer().add_constant(view_of(viewed.constant.value(), *view),
                                                     viewed.whole));
  }
  if (!is_worth_folding(op, infos, output)) {
    if (!nodes_->must_fold(*node_)) return std::nullopt;
    expect_foldable(op, infos, output);
  }
  std::vector<Tensor> constants;
  constants.reserve(inputs.size());
  for (const Term input : inputs) constants.push_back((*program_)[input.id()].constant.value());
  const Tensor result(output);
  reference::evaluate(op, constants, result);
  return constant(result);
}

Terms Tracer::trace_body(size_t index, const Terms& arguments) {
  return terms_of(nodes_->trace(node_->bodies.at(index), ids_of(arguments)));
}

Term Tracer::sequence(DType type, const Terms& items) {
  for (const Term item : items) expect_item_type(type, item.info());
  return {*this, nodes_->add_sequence(type, ids_of(items))};
}

Terms Tracer::items_of(Term sequence) { return terms_of(nodes_->items_of(sequence.id())); }

Terms Tracer::terms_of(const TensorIds& ids) {
  Terms terms;
  for (const TensorId id : ids) terms.push_back({*this, id});
  return terms;
}

}  // namespace tilewise
