// For a pass that adds steps: it writes a program's list again, in order. A step that it has made
// needless stays, until remove_dead_steps().
#pragma once

#include <map>

#include "graph/program.h"

namespace tilewise {

class Rebuilder {
 public:
  Rebuilder(Program& program, const Backend& backend) : program_(&program), backend_(&backend) {}

  /// Hands over each old step, with its inputs renamed, to be appended or stood in for.
  void rebuild(FunctionRef<void(const Step&)> visit);

  const TensorInfo& info(TensorId id) const { return (*program_)[id].info; }
  /// Null for any other tensor.
  const Tensor* constant(TensorId id) const;
  /// The step so far that makes a tensor, or null. It is valid until the next is appended.
  const Step* producer(TensorId id) const;
  template <typename Op>
  const Step* producer(TensorId id) const {
    const Step* step = producer(id);
    return step != nullptr && std::holds_alternative<Op>(step->op) ? step : nullptr;
  }
  /// In the old list, where an output counts as a reader. A new tensor has one.
  bool has_one_reader(TensorId id) const { return !readers_.contains(id) || readers_.at(id) == 1; }

  TensorId add_tensor(const TensorInfo& info) { return program_->add_tensor(info); }
  TensorId add_constant(const Tensor& tensor) { return program_->add_constant(tensor); }
  void append(const Step& step);
  /// Appends an operator and gives its output; or `absent`, if it is not valid or the back end has
  /// no kernel for it. A view never fails for that reason, and that of a constant is a constant.
  TensorId try_emit(const std::string& name, const Operator& op,
                    const std::vector<TensorId>& inputs,
                    std::optional<Quantization> quantization = std::nullopt);

  /// From here on, `to` stands for `from`, and has its readers.
  void rename(TensorId from, TensorId to);
  TensorId renamed(TensorId id) const { return names_.contains(id) ? names_.at(id) : id; }

 private:
  Program* program_;
  const Backend* backend_;
  std::map<TensorId, size_t> producers_;
  std::map<TensorId, int> readers_;
  std::map<TensorId, TensorId> names_;
};

}  // namespace tilewise
