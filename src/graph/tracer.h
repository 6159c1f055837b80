#pragma once

#include <string>
#include <vector>

#include "graph/program.h"

namespace tilewise {

/// What the recipe of one node works with: it looks at the node's inputs and emits operators.
class Tracer {
 public:
  Tracer(Program& program, std::string name, std::vector<TensorId> inputs, bool must_fold);

  const std::vector<TensorId>& inputs() const { return inputs_; }
  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index] != absent; }
  /// Throws if it was left out.
  TensorId input(size_t index) const;

  const TensorInfo& info(TensorId id) const { return (*program_)[id].info; }
  const Dims& shape(TensorId id) const { return info(id).shape; }
  bool is_constant(TensorId id) const { return (*program_)[id].constant.has_value(); }
  /// The elements of a constant, in row-major order, as double, int64_t or uint64_t.
  /// An input that the node lists as a parameter is a constant by now.
  template <typename T>
  std::vector<T> values(TensorId id) const;

  TensorId constant(const Tensor& tensor) { return program_->add_constant(tensor); }
  /// Validates the operator and appends it; or, if its inputs are constant, computes it now,
  /// unless that is costly and the node need not fold.
  TensorId emit(const Operator& op, const std::vector<TensorId>& inputs);

 private:
  Program* program_;
  std::string name_;
  std::vector<TensorId> inputs_;
  bool must_fold_;
};

}  // namespace tilewise
