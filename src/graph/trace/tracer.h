#pragma once

#include <optional>
#include <span>

#include "graph/trace/term.h"

namespace tilewise {

struct Node;
class NodeTracer;

/// What the recipe of one node works with: it looks at the node's inputs and emits operators.
class Tracer {
 public:
  Tracer(NodeTracer& nodes, const Node& node, std::span<const TensorId> inputs);

  const Program& program() const { return *program_; }

  /// Up to the last that was not left out.
  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index] != absent; }
  // These two throw if an input was left out.
  Term input(size_t index);
  Terms inputs();
  std::optional<Term> optional_input(size_t index);

  /// For following another operator's recipe as a part of this node's.
  Tracer with_inputs(const Terms& inputs) const;

  Term constant(const Tensor& tensor);
  /// A constant with no axes.
  Term scalar(DType type, double value);
  /// The int64 constant 0, 1, ..., count - 1.
  Term indices(int64_t count);

  /// Validates the operator and appends it; or, if its inputs are constant, computes it now,
  /// unless that is costly and the node need not fold. Throws once a plan has too many.
  Term emit(const Operator& op, const Terms& inputs);
  /// The same, as a step that is marked Step::is_incidental.
  Term emit_incidental(const Operator& op, const Terms& inputs);

  /// Follows one of the node's bodies, and gives its outputs.
  Terms trace_body(size_t index, const Terms& arguments);

  /// A list of tensors of that type. No operator takes it: it is only for items_of().
  Term sequence(DType type, const Terms& items);
  Terms items_of(Term sequence);

 private:
  Term emit(const Operator& op, const Terms& inputs, bool is_incidental);
  /// The result as a constant, if the inputs are constant and it is to be computed now.
  std::optional<Term> fold(const Operator& op, const Terms& inputs,
                           std::span<const TensorInfo> infos, const TensorInfo& output);
  Terms terms_of(const TensorIds& ids);

  NodeTracer* nodes_;
  const Node* node_;
  const Program* program_;
  TensorIds inputs_;
};

}  // namespace tilewise
