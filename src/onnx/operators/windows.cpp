// Convolution and deconvolution. A line is an image of one row. A volume is a batch of images, one
// for each depth, and each tap along the depth is a 2-D operator whose results add up.
#include "onnx/operators/windows.h"

#include <algorithm>

#include "core/fail.h"
#include "core/strides.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

/// Each tap along the depth is a step of the plan, and so is each phase of a deconvolution.
constexpr int64_t most_depth_steps = 4096;

struct Operands {
  Term x;
  Term weights;
  std::optional<Term> bias;
};

Terms inputs_of(const Operands& operands) {
  Terms inputs{operands.x, operands.weights};
  if (operands.bias) inputs.push_back(*operands.bias);
  return inputs;
}

/// Volumes as a matrix with a row for each depth, which holds [N,H,W,C]. That fixes the layout in
/// which a run of depths is a batch of channels-last images, so the taps share one copy.
class Slabs {
 public:
  /// Of volumes [N,C,D,H,W], with that many depths of zeros around them.
  Slabs(Term volumes, Pad::Amount zeros) : rows_(volumes.transpose({2, 0, 3, 4, 1})) {
    shape_ = rows_.shape();
    rows_ = rows_.reshape({shape_[0], product(shape_, 1, 5)});
    if (zeros.before != 0 || zeros.after != 0) rows_ = rows_.then(Pad{{zeros, {}}});
  }

  /// [count * N,C,H,W]
  Term images(int64_t first, int64_t count, int64_t step) const {
    return rows_.slice(0, first, first + (count - 1) * step + 1, step)
        .reshape({checked_multiply(count, shape_[1]), shape_[2], shape_[3], shape_[4]})
        .transpose({0, 3, 1, 2});
  }

 private:
  Term rows_;
  Dims shape_;
};

/// A tap along the depth, and the images that it meets.
struct Tap {
  int64_t index;
  Term images;
};

/// Each sum becomes the residual of the next operator. Nothing, if there are no taps.
std::optional<Term> sum_of_taps(const Operator& op, const Operands& operands,
                                const std::vector<Tap>& taps) {
  std::optional<Term> sum;
  for (const Tap& tap : taps) {
    const Term weights = operands.weights.select(2, tap.index);
    const Term part =
        on_line_or_image(op, inputs_of({tap.images, weights, sum ? std::nullopt : operands.bias}));
    sum = sum ? part + *sum : part;
  }
  return sum;
}

void expect_few(const char* name, int64_t count) {
  require_supported(count <= most_depth_steps, "the {} along the depth is {}, but the limit is {}",
                    name, count, most_depth_steps);
}

Term convolve_volumes(const Conv2d& op, const Operands& operands, const Window& depth) {
  expect_few("kernel size", depth.kernel);
  const Slabs slabs(operands.x, {depth.pad_before, depth.pad_after});
  std::vector<Tap> taps;
  for (int64_t tap = 0; tap < depth.kernel; ++tap) {
    taps.push_back({tap, slabs.images(tap * depth.dilation, depth.output, depth.stride)});
  }
  const Term y = sum_of_taps(op, operands, taps).value();
  return y.reshape({depth.output, operands.x.size(0), y.size(1), y.size(2), y.size(3)})
      .transpose({1, 2, 0, 3, 4});
}

/// Output depth  row * stride + phase  takes input depth  row + (phase - position) / stride  from
/// each tap whose position makes that a whole number. So no zeros are spread between the inputs.
Term deconvolve_volumes(const Deconv2d& op, const Operands& operands, const Window& depth) {
  expect_few("kernel size", depth.kernel);
  expect_few("stride", depth.stride);
  const int64_t rows = ceil_div(depth.output, depth.stride);
  const auto shift = [&](int64_t tap) { return ceil_div(-depth.position(0, tap), depth.stride); };
  const int64_t before = std::max<int64_t>(-shift(depth.kernel - 1), 0);
  const Slabs slabs(operands.x, {before, std::max<int64_t>(shift(0) + rows - depth.input, 0)});

  std::vector<std::vector<Tap>> phases(depth.stride);
  for (int64_t tap = 0; tap < depth.kernel; ++tap) {
    phases[modulo(depth.position(0, tap), depth.stride)].push_back(
        {tap, slabs.images(before + shift(tap), rows, 1)});
  }
  std::vector<std::optional<Term>> sums;
  Dims shape;
  for (const std::vector<Tap>& taps : phases) {
    sums.push_back(sum_of_taps(op, operands, taps));
    if (!taps.empty()) shape = sums.back()->shape();
  }

  const Dims slab{operands.x.size(0), shape[2], shape[3], shape[1]};
  const Dims part_shape{rows, 1, slab[0], slab[1], slab[2], slab[3]};
  const Term untouched = operands.bias.value_or(operands.x.number(0));
  Terms parts;
  for (const std::optional<Term>& sum : sums) {
    parts.push_back(sum ? sum->transpose({0, 2, 3, 1}).reshape(part_shape)
                        : untouched.expand(part_shape));
  }
  return concat(parts, 1)
      .reshape({rows * depth.stride, slab[0], slab[1], slab[2], slab[3]})
      .slice(0, 0, depth.output)
      .transpose({1, 4, 0, 2, 3});
}

Lowering conv(NodeReader& node) {
  const Convolution convolution(node);
  return [=](Tracer& t) { return convolution(t.input(0), t.input(1), t.optional_input(2)); };
}

Lowering conv_transpose(NodeReader& node) {
  const Geometry geometry(node);
  const int64_t groups = node.integer("group", 1);
  const Integers output_padding = read_list(node, "output_padding");
  const Integers output_shape = read_list(node, "output_shape");
  return [=](Tracer& t) {
    const Operands operands{t.input(0), t.input(1), t.optional_input(2)};
    const Windows windows =
        geometry.spreading(operands.x, operands.weights, output_padding, output_shape);
    const Plane plane(windows);
    Integers extra(3);  // along the depth, the height and the width
    std::copy_backward(output_padding.begin(), output_padding.end(), extra.end());
    const Deconv2d op{plane.stride, plane.pads, {extra[1], extra[2]}, plane.dilation, groups};
    if (windows.size() < 3) return on_line_or_image(op, inputs_of(operands));
    return deconvolve_volumes(op, operands, with_spread_output(windows[0], extra[0]));
  };
}

}  // namespace

Term on_line_or_image(const Operator& op, Terms inputs) {
  Tracer& t = inputs[0].tracer();
  if (inputs[0].rank() == 4) return t.emit(op, inputs);
  for (const size_t i : {0, 1}) inputs[i] = inputs[i].unsqueeze(2);
  return t.emit(op, inputs).select(2, 0);
}

Conv2d Convolution::in_a_plane(Term x, Term weights) const {
  const Plane plane(geometry_.sliding(x, weights));
  return {plane.stride, plane.pads, plane.dilation, groups_};
}

Term Convolution::operator()(Term x, Term weights, std::optional<Term> bias) const {
  const Conv2d op = in_a_plane(x, weights);
  if (x.rank() < 5) return on_line_or_image(op, inputs_of({x, weights, bias}));
  return convolve_volumes(op, {x, weights, bias},
                          with_slid_output(geometry_.sliding(x, weights)[0]));
}

OperatorTable window_operators() {
  static constexpr OperatorRow rows[] = {
      {"Conv", 2, 3, conv},
      {"ConvTranspose", 2, 3, conv_transpose},
  };
  return rows;
}

}  // namespace tilewise::onnx
