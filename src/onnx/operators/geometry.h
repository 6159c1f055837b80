// The sliding windows of convolution, deconvolution and pooling.
#pragma once

#include <vector>

#include "onnx/reader/node_reader.h"
#include "ops/window.h"

namespace tilewise::onnx {

/// One for each spatial axis.
using Windows = std::vector<Window>;

/// Empty, if the attribute was left out.
Integers read_list(NodeReader& node, const char* name);

/// The attributes that those operators share.
class Geometry {
 public:
  explicit Geometry(NodeReader& node);

  bool has_auto_pad() const { return auto_pad_ != AutoPad::not_set; }
  /// Throws if the node has no kernel_shape.
  void expect_kernel() const;

  // These two resolve the pads, but not the output sizes. Any weights give the kernel's size.

  /// For a convolution or a pooling.
  Windows sliding(Term x, std::optional<Term> weights = std::nullopt) const;
  /// For a deconvolution. An empty list was left out.
  Windows spreading(Term x, std::optional<Term> weights, const Integers& output_padding,
                    const Integers& output_shape) const;

 private:
  enum class AutoPad : uint8_t { not_set, valid, same_upper, same_lower };

  bool has_pads() const { return pads_ != Integers(pads_.size()); }
  bool is_same() const { return auto_pad_ >= AutoPad::same_upper; }
  OddPad odd() const { return auto_pad_ == AutoPad::same_upper ? OddPad::after : OddPad::before; }
  Windows as_given(Term x, std::optional<Term> weights) const;

  Integers kernel_;
  Integers strides_;
  Integers dilations_;
  Integers pads_;
  AutoPad auto_pad_;
};

/// The last two windows, as the 2-D operators take them. A single one lies along the width.
struct Plane {
  /// Throws if there are more than three, since the recipes deal with only one axis more.
  explicit Plane(const Windows& windows);

  Size2d kernel;
  Size2d stride;
  Size2d dilation;
  Pads2d pads;
};

/// The window of a convolution, with its output size.
Window with_slid_output(const Window& window);
/// The same for a deconvolution.
Window with_spread_output(const Window& window, int64_t output_padding);

}  // namespace tilewise::onnx
