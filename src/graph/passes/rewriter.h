// The one tool of all rewrites. It knows each tensor's producer and the number of its readers,
// among which the program's outputs count. A step is changed only for the sake of its sole reader,
// and constants are never written to. A step that is no longer needed stays until
// remove_dead_steps(). See graph/assumptions.h for what a pass may rely on.
#pragma once

#include "graph/program.h"
#include "ops/traits.h"

namespace tilewise {

class Rewriter {
 public:
  Rewriter(Program& program, const Backend& backend);

  const TensorInfo& info(TensorId id) const { return (*program_)[id].info; }
  /// As Program::read_constant().
  const Tensor* constant(TensorId id) const { return program_->read_constant(id); }
  Assumptions& assumptions() const { return program_->assumptions; }
  /// The step that makes a tensor, or null. It is valid until the next step is appended.
  const Step* producer(TensorId id) const;
  /// The same, and null also if the step is another operator.
  template <typename Op>
  const Step* producer(TensorId id) const {
    const Step* step = producer(id);
    return step != nullptr && is_any<Op>(step->op) ? step : nullptr;
  }
  /// A tensor that the pass has added counts as having one.
  bool has_one_reader(TensorId id) const { return use_of(id).readers <= 1; }
  int reader_count(TensorId id) const { return use_of(id).readers; }
  bool backend_fuses(const Step& step) const;

  /// Whether the relation holds among these tensors. If so, re-binding will see that it still does.
  bool rely_on(const Assumptions::Relation& relation, const TensorIds& tensors) const;
  /// As Assumptions::release_operator(), for the steps that make these tensors.
  void release_producers(const TensorIds& tensors) const;
  /// Whether a new step gives the output that it names, and the back end has a kernel for it in
  /// float32. If so, re-binding will see that it still gives that output.
  bool can_run(const Step& step) const;

  // For a pass that changes the steps where they are:

  /// The producer, to change. Null also if the tensor has another reader, or if the back end does
  /// not fuse into the step.
  Step* sole_producer(TensorId id);
  /// The same, and null also if the step has no room left for an activation.
  Step* fusable_producer(TensorId id);
  /// `producer`, which now does the arithmetic of `consumer` too, takes its place, its output and
  /// its activation. A Unary is all activation.
  void merge(Step& producer, Step& consumer);
  /// The same for a producer that has the consumer's activation already.
  void replace(Step& producer, Step& consumer);

  // For a pass that adds steps:

  /// Empties the list of steps, and hands over each old one with its inputs renamed. `visit`
  /// appends that step, or others in its place.
  void rebuild(FunctionRef<void(const Step&)> visit);
  TensorId add_like(TensorId model) { return program_->add_like(model, info(model).type); }
  TensorId add_constant(const Tensor& tensor) { return program_->add_constant(tensor); }
  void append(const Step& step);
  /// The same, if can_run().
  bool try_append(const Step& step);
  /// Appends an operator on behalf of `source`, and gives its output; or `absent`, if it is not
  /// valid or the back end has no kernel for it. A view never fails for that reason, and that of a
  /// constant is a constant.
  TensorId try_emit(const Step& source, const Operator& op, const TensorIds& inputs,
                    std::optional<Quantization> quantization = std::nullopt);
  /// From here on, `to` stands for `from`, and has its readers.
  void rename(TensorId from, TensorId to);
  TensorId renamed(TensorId id) const;

 private:
  static constexpr int no_step = -1;
  struct Use {
    int producer = no_step;
    int readers = 0;
    TensorId new_name = absent;
  };

  Use use_of(TensorId id) const { return id >= 0 && id < std::ssize(uses_) ? uses_[id] : Use{}; }
  Use& edit(TensorId id);
  bool has_kernel(const Step& step) const;

  Program* program_;
  const Backend* backend_;
  std::vector<Use> uses_;
};

/// Removes the steps that no output needs, and those that a merge has emptied.
void remove_dead_steps(Program& program);

bool has_any_tensor(const Program& program, FunctionRef<bool(const TensorInfo&)> matches);

/// The axis of the output channels of a Conv2d, Deconv2d or MatMul; nothing for other operators.
std::optional<int> channel_axis(const Program& program, const Step& step);

}  // namespace tilewise
