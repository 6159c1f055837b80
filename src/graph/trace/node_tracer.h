#pragma once

#include <unordered_map>

#include "graph/network.h"
#include "graph/trace/program_writer.h"

namespace tilewise {

/// Follows the recipes of nodes, and remembers which tensor each value became.
class NodeTracer {
 public:
  NodeTracer(const Constants& constants, const std::set<const Node*>& must_fold)
      : constants_(&constants), must_fold_(&must_fold) {}

  ProgramWriter& writer() { return writer_; }
  const ProgramWriter& writer() const { return writer_; }
  bool must_fold(const Node& node) const { return must_fold_->contains(&node); }

  void bind(Value value, TensorId tensor) { tensors_[value.id] = tensor; }
  /// A constant of the network joins the program when it is first asked for.
  TensorId tensor_of(Value value);
  TensorIds tensors_of(const std::vector<Value>& values);

  /// Follows a recipe, and gives the node's outputs. An error names the node.
  TensorIds lower(const Node& node, std::span<const TensorId> inputs);
  /// The same, with the inputs and the outputs by their values.
  void trace(const Node& node);
  /// Gives the body's outputs.
  TensorIds trace(const Body& body, const TensorIds& arguments);

  /// Throws once there have been too many.
  void count_operator(size_t inputs);
  void reset_counts() { operators_ = unrolled_ = 0; }

  /// A sequence stands in the program as an empty tensor of its type, which no step reads.
  TensorId add_sequence(DType type, TensorIds items);
  const TensorIds& items_of(TensorId sequence) const { return sequences_.at(sequence); }

 private:
  /// Throws CannotUnroll once loops and sequences have come to too much.
  void count_unrolled(size_t nodes_or_items);

  const Constants* constants_;
  const std::set<const Node*>* must_fold_;
  ProgramWriter writer_;
  std::unordered_map<int, TensorId> tensors_;
  std::unordered_map<TensorId, TensorIds> sequences_;
  size_t operators_ = 0;
  size_t unrolled_ = 0;
};

}  // namespace tilewise
