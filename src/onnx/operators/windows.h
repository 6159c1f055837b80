#pragma once

#include "onnx/operators/geometry.h"

namespace tilewise::onnx {

/// Emits a convolution or deconvolution, for which a line is an image of one row.
Term on_line_or_image(const Operator& op, Terms inputs);

/// The attributes of Conv, and its recipe for one to three spatial axes.
class Convolution {
 public:
  explicit Convolution(NodeReader& node) : geometry_(node), groups_(node.integer("group", 1)) {}

  Term operator()(Term x, Term weights, std::optional<Term> bias = std::nullopt) const;
  /// The operator for the last two spatial axes, or for the only one.
  Conv2d in_a_plane(Term x, Term weights) const;

 private:
  Geometry geometry_;
  int64_t groups_;
};

}  // namespace tilewise::onnx
