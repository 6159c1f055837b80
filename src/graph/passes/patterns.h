#pragma once

#include <array>
#include <optional>

#include "graph/passes/rewriter.h"

namespace tilewise {

/// Looks at how a tensor was made, and gives what it was made from, or `absent` if it was made
/// otherwise. Given `absent`, each member finds nothing, so that they chain.
class Patterns {
 public:
  Patterns(const Program& program, const Rewriter& rewriter)
      : program_(&program), rewriter_(&rewriter) {}

  /// The operator that makes a tensor, if it is of that kind.
  template <typename Op>
  const Op* maker(TensorId id) const {
    const Step* step = id == absent ? nullptr : rewriter_->producer(id);
    return step != nullptr ? std::get_if<Op>(&step->op) : nullptr;
  }
  /// For a tensor that has a maker.
  const TensorIds& inputs(TensorId id) const { return rewriter_->producer(id)->inputs; }

  /// The first input of its maker, if that is of this kind.
  template <typename Op>
  TensorId input_of(TensorId id) const {
    return maker<Op>(id) != nullptr ? inputs(id)[0] : absent;
  }

  TensorId through(TensorId id, Unary::Function function) const;
  /// Where the other operand is that number.
  TensorId through(TensorId id, Binary::Function function, double number) const;
  std::array<TensorId, 2> operands(TensorId id, Binary::Function function) const;

  struct Scaled {
    TensorId x;
    double factor;
  };
  /// For a product of a tensor of its shape with one number, or a quotient by one.
  std::optional<Scaled> scaled(TensorId id) const;
  /// For where(is_nan(x), 0, x).
  TensorId with_nan_as_zero(TensorId id) const;

  /// The value of a constant that has one element.
  std::optional<double> number(TensorId id) const;

 private:
  const Program* program_;
  const Rewriter* rewriter_;
};

}  // namespace tilewise
