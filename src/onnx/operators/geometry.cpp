#include "onnx/operators/geometry.h"

#include "core/fail.h"

namespace tilewise::onnx {
namespace {

Integers or_default(const Integers& list, const char* name, size_t count, int64_t otherwise) {
  require(list.empty() || list.size() == count, "\"{}\" must have {} values, not {}", name, count,
          list.size());
  return list.empty() ? Integers(count, otherwise) : list;
}

void set_pads(Window& window, Pad::Amount pads) {
  window.pad_before = pads.before;
  window.pad_after = pads.after;
}

}  // namespace

Integers read_list(NodeReader& node, const char* name) {
  return node.find<Integers>(name).value_or(Integers{});
}

Geometry::Geometry(NodeReader& node)
    : kernel_(read_list(node, "kernel_shape")),
      strides_(read_list(node, "strides")),
      dilations_(read_list(node, "dilations")),
      pads_(read_list(node, "pads")),
      auto_pad_(static_cast<AutoPad>(
          node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}))) {}

void Geometry::expect_kernel() const {
  require(!kernel_.empty(), "the attribute \"kernel_shape\" is missing");
}

Windows Geometry::as_given(Term x, std::optional<Term> weights) const {
  const Dims& input = x.shape();
  require(x.rank() > 2, "the input must be [N,C] and spatial axes, not {}", x.info());
  const size_t axes = x.rank() - 2;
  Integers kernel = or_default(kernel_, "kernel_shape", axes, 1);
  if (weights) {
    const Dims& shape = weights->shape();
    require(shape.size() == input.size(), "the input {} and the weights {} differ in rank", input,
            shape);
    kernel.assign(shape.begin() + 2, shape.end());
    require(kernel_.empty() || kernel_ == kernel, "kernel_shape does not match the weights {}",
            shape);
  }
  const Integers strides = or_default(strides_, "strides", axes, 1);
  const Integers dilations = or_default(dilations_, "dilations", axes, 1);
  const Integers pads = or_default(pads_, "pads", 2 * axes, 0);
  Windows windows;
  for (size_t i = 0; i < axes; ++i) {
    windows.push_back({.input = input[static_cast<int>(i) + 2],
                       .kernel = kernel[i],
                       .stride = strides[i],
                       .dilation = dilations[i],
                       .pad_before = pads[i],
                       .pad_after = pads[axes + i]});
  }
  return windows;
}

Windows Geometry::sliding(Term x, std::optional<Term> weights) const {
  Windows windows = as_given(x, weights);
  if (!has_auto_pad()) return windows;
  for (Window& window : windows) {
    const Pad::Amount pads = is_same() ? same_pads(window, odd()) : Pad::Amount{};
    // A pooling ignores its pads then, as in ONNX Runtime.
    require(!weights || !has_pads() || pads == Pad::Amount{window.pad_before, window.pad_after},
            "it has both auto_pad and pads, and they disagree");
    set_pads(window, pads);
  }
  return windows;
}

Windows Geometry::spreading(Term x, std::optional<Term> weights, const Integers& output_padding,
                            const Integers& output_shape) const {
  require(!has_auto_pad() || !has_pads(), "it has both auto_pad and pads");
  Windows windows = as_given(x, weights);
  const Integers padding = or_default(output_padding, "output_padding", windows.size(), 0);
  if (output_shape.empty() && !is_same()) return windows;
  // Some exporters list the batch and the channels too.
  const int skipped = std::ssize(output_shape) == x.rank() ? 2 : 0;
  const Integers sizes = or_default({output_shape.begin() + skipped, output_shape.end()},
                                    "output_shape", windows.size(), 0);
  for (size_t i = 0; i < windows.size(); ++i) {
    Window& window = windows[i];
    window.output = output_shape.empty() ? checked_multiply(window.input, window.stride) : sizes[i];
    set_pads(window, deconv_pads(window, padding[i], odd()));
  }
  return windows;
}

Plane::Plane(const Windows& windows) {
  require_supported(windows.size() <= 3, "only 1 to 3 spatial axes are supported, not {}",
                    windows.size());
  const Window y = windows.size() > 1 ? windows[windows.size() - 2] : Window{};
  const Window x = windows.back();
  kernel = {y.kernel, x.kernel};
  stride = {y.stride, x.stride};
  dilation = {y.dilation, x.dilation};
  pads = {y.pad_before, x.pad_before, y.pad_after, x.pad_after};
}

Window with_slid_output(const Window& window) {
  const Plane line({window});
  const Conv2d op{line.stride, line.pads, line.dilation};
  return window_of(op, {1, 1, 1, window.input}, {1, 1, 1, window.kernel}).x;
}

Window with_spread_output(const Window& window, int64_t output_padding) {
  const Plane line({window});
  const Deconv2d op{line.stride, line.pads, {0, output_padding}, line.dilation};
  return window_of(op, {1, 1, 1, window.input}, {1, 1, 1, window.kernel}).x;
}

}  // namespace tilewise::onnx
