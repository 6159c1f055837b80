#pragma once

#include <unordered_map>

#include "graph/network.h"

namespace tilewise {

/// How much has been traced. Each count has a limit, which keeps planning to seconds.
struct TracingEffort {
  size_t operators = 0;
  size_t unrolled_nodes = 0;
  size_t sequence_entries = 0;  ///< each change to a sequence makes a new list
};

/// Follows the recipes of nodes, and remembers which tensor each value became.
class NodeTracer {
 public:
  NodeTracer(Program& program, const Constants& constants, TracingEffort& effort)
      : program_(&program), constants_(&constants), effort_(&effort) {}

  Program& program() const { return *program_; }

  void bind(Value value, TensorId tensor) { tensors_[value.id] = tensor; }
  TensorId tensor_of(Value value);
  /// An error names the node.
  void trace(const Node& node);
  /// Gives the body's outputs. Throws once the program's bodies have come to too much.
  std::vector<TensorId> trace(const Body& body, const std::vector<TensorId>& arguments);
  /// Throws once there have been too many.
  void count_operator(size_t inputs);

  /// A sequence stands in the program as an empty tensor of its type, which no step reads.
  TensorId add_sequence(DType type, std::vector<TensorId> items);
  const std::vector<TensorId>& items_of(TensorId sequence) const { return sequences_.at(sequence); }

 private:
  Program* program_;
  const Constants* constants_;
  TracingEffort* effort_;
  std::unordered_map<int, TensorId> tensors_;
  std::unordered_map<TensorId, std::vector<TensorId>> sequences_;
};

}  // namespace tilewise
