// Convolution, deconvolution, the matrix product, and the Winograd stages.
#include "core/element.h"
#include "core/strides.h"
#include "ops/infer.h"
#include "ops/window.h"
#include "winograd/matrices.h"

namespace tilewise {
namespace {

void check_operands(Infos inputs, int64_t groups, const Unary& activation, const char* weights) {
  expect_count(inputs, 2, 3);
  expect_floats(inputs);
  expect_defined(activation, inputs[0].type);
  expect_rank(inputs[0], 4, "input", "[N,C,H,W]");
  expect_rank(inputs[1], 4, "weights", weights);
  require(groups >= 1, "the groups must be at least 1, not {}", groups);
  require(inputs[1].shape[0] % groups == 0, "weights {} cannot be split into {} groups",
          inputs[1].shape, groups);
}

void expect_channels(Infos inputs, int64_t expected) {
  require(inputs[0].shape[1] == expected, "the input has {} channels, but weights {} expect {}",
          inputs[0].shape[1], inputs[1].shape, expected);
}

/// The elements of a transformed tile.
int64_t winograd_elements(Size2d tile, Size2d kernel) {
  require(winograd::is_supported(tile.height, kernel.height) &&
              winograd::is_supported(tile.width, kernel.width),
          "there is no {}x{} tile for a {}x{} kernel: along each axis, tile + kernel - 1 must be "
          "4, 6 or 8 with both at least 2, or both must be 1",
          tile.height, tile.width, kernel.height, kernel.width);
  return (tile.height + kernel.height - 1) * (tile.width + kernel.width - 1);
}

int64_t winograd_tile_count(Size2d tile, Size2d output) {
  return checked_multiply(ceil_div(output.height, tile.height), ceil_div(output.width, tile.width));
}

Dims leading_axes(Dims shape) {
  shape.erase(shape.size() - 1);
  shape.erase(shape.size() - 1);
  return shape;
}

}  // namespace

TensorInfo output_of(const Conv2d& op, Infos inputs) {
  check_operands(inputs, op.groups, op.activation, "[K,C/groups,kh,kw]");
  const Dims& weights = inputs[1].shape;
  expect_channels(inputs, checked_multiply(weights[1], op.groups));
  expect_shape(inputs, 2, {weights[0]}, "bias");
  const Window2d window = window_of(op, inputs[0].shape, weights);
  return {inputs[0].type, {inputs[0].shape[0], weights[0], window.y.output, window.x.output}};
}

TensorInfo output_of(const Deconv2d& op, Infos inputs) {
  check_operands(inputs, op.groups, op.activation, "[C,K/groups,kh,kw]");
  const Dims& weights = inputs[1].shape;
  const int64_t channels = checked_multiply(weights[1], op.groups);
  expect_channels(inputs, weights[0]);
  expect_shape(inputs, 2, {channels}, "bias");
  const Window2d window = window_of(op, inputs[0].shape, weights);
  return {inputs[0].type, {inputs[0].shape[0], channels, window.y.output, window.x.output}};
}

TensorInfo output_of(const MatMul& op, Infos inputs) {
  expect_count(inputs, 2, 3);
  const bool has_narrow_weights = inputs[0].type == DType::f32 && is_half(inputs[1].type);
  if (has_narrow_weights) {
    expect_one_plain_type(std::array{inputs[0], inputs[inputs.size() > 2 ? 2 : 0]});
  } else {
    expect_one_plain_type(inputs);
  }
  require(inputs[0].type != DType::boolean, "it takes numbers, not bool");
  expect_defined(op.activation, inputs[0].type);
  const Dims& a = inputs[0].shape;
  const Dims& b = inputs[1].shape;
  require(a.size() >= 2 && b.size() >= 2, "both inputs need at least 2 axes, but are {} and {}", a,
          b);
  require(a.back() == b[b.size() - 2], "cannot multiply {} by {}: {} columns against {} rows", a, b,
          a.back(), b[b.size() - 2]);
  expect_shape(inputs, 2, {b.back()}, "bias");
  Dims shape = broadcast_shapes(leading_axes(a), leading_axes(b));
  shape.push_back(a[a.size() - 2]);
  shape.push_back(b.back());
  return {inputs[0].type, shape};
}

TensorInfo output_of(const WinogradInputTransform& op, Infos inputs) {
  expect_count(inputs, 1, 1);
  expect_floats(inputs);
  expect_rank(inputs[0], 4, "input", "[N,C,H,W]");
  const Dims& input = inputs[0].shape;
  const int64_t elements = winograd_elements(op.tile, op.kernel);
  const Window2d window = window_of(op, input);
  const int64_t tiles = winograd_tile_count(op.tile, {window.y.output, window.x.output});
  return {inputs[0].type, {input[0], elements, tiles, input[1]}};
}

TensorInfo output_of(const WinogradFilterTransform& op, Infos inputs) {
  expect_count(inputs, 1, 1);
  expect_floats(inputs);
  expect_rank(inputs[0], 4, "weights", "[K,C,kh,kw]");
  const Dims& weights = inputs[0].shape;
  const int64_t elements = winograd_elements(op.tile, {weights[2], weights[3]});
  return {inputs[0].type, {elements, weights[1], weights[0]}};
}

TensorInfo output_of(const WinogradOutputTransform& op, Infos inputs) {
  expect_count(inputs, 1, 2);
  expect_floats(inputs);
  expect_rank(inputs[0], 4, "products", "[N,elements,tiles,K]");
  require(op.output.height >= 1 && op.output.width >= 1, "the output size {}x{} must be positive",
          op.output.height, op.output.width);
  const Dims& products = inputs[0].shape;
  const int64_t elements = winograd_elements(op.tile, op.kernel);
  const int64_t tiles = winograd_tile_count(op.tile, op.output);
  expect_shape(inputs, 0, {products[0], elements, tiles, products[3]}, "products");
  expect_shape(inputs, 1, {products[3]}, "bias");
  return {inputs[0].type, {products[0], products[3], op.output.height, op.output.width}};
}

}  // namespace tilewise
