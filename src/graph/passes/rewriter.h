// The one guard of all rewrites: a step may be changed only for the sake of its sole reader, an
// output of the program counts as a reader, and constants are never written to.
#pragma once

#include "graph/program.h"

namespace tilewise {

class Rewriter {
 public:
  Rewriter(Program& program, const Backend& backend);

  /// The step that makes a tensor, to look at. Null for an input or a constant.
  const Step* producer(TensorId id) const;
  /// The same, to change. Null also if the tensor has another reader, or if the back end does not
  /// fuse into the step.
  Step* sole_producer(TensorId id);
  /// The same, and null also if the step has no room left for an activation.
  Step* fusable_producer(TensorId id);
  bool backend_fuses(const Step& step) const;

  /// `producer`, which now does the arithmetic of `consumer` too, takes its place, its output and
  /// its activation. A Unary is all activation.
  void merge(Step& producer, Step& consumer);
  /// The same for a producer that has the consumer's activation already.
  void replace(Step& producer, Step& consumer);

 private:
  Program* program_;
  const Backend* backend_;
  std::vector<Step*> producers_;
  std::vector<int> readers_;
};

/// Removes the steps that no output needs, and those that a merge has emptied.
void remove_dead_steps(Program& program);

/// The axis of the output channels of a Conv2d, Deconv2d or MatMul; nothing for other operators.
std::optional<int> channel_axis(const Program& program, const Step& step);

}  // namespace tilewise
