#include "ops/quantized.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "core/element.h"
#include "core/fail.h"
#include "core/strides.h"
#include "ops/describe.h"
#include "ops/fixed_point.h"

namespace tilewise {
namespace {

/// A sum of more bytes than this might not fit in 32 bits.
constexpr int64_t largest_pooling_window = 1 << 23;

/// It is kept finite, because zero times infinity is NaN.
float in_steps_of(const TensorInfo& output, float scale) {
  return std::min(output.quantization ? scale / output.quantization->scale : scale, FLT_MAX);
}

void expect_quantized_bytes(Infos inputs) {
  for (const TensorInfo& input : inputs) {
    require(is_byte(input.type), "it takes quantised uint8 or int8, not {}", input.type);
    require(input.quantization.has_value(), "the input {} has no scale and zero point", input);
  }
}

void expect_clamp(const Unary& activation) {
  using enum Unary::Function;
  const Unary::Function f = activation.function;
  require(f == identity || f == relu || f == clip,
          "the activation may be Relu or Clip, not {}: a Lookup can apply that",
          name_of(activation));
}

/// The shape that the operator gives to floats.
template <typename Op>
Dims shape_in_floats(const Op& op, Infos inputs) {
  std::vector<TensorInfo> floats;
  for (const TensorInfo& input : inputs) floats.push_back({.shape = input.shape});
  return output_of(op, floats).shape;
}

template <typename Op>
TensorInfo quantized_output(const Quantized<Op>& op, const Dims& shape) {
  require(is_byte(op.type), "its output cannot be {}", op.type);
  return with_strides({op.type, shape, {}, op.quantization});
}

template <typename Op>
TensorInfo product_output(const Quantized<Op>& op, Infos inputs, int channel_axis) {
  expect_count(inputs, 2, 4);
  expect_quantized_bytes(inputs.first(2));
  expect_clamp(op.op.activation);
  const Dims shape = shape_in_floats(op.op, inputs.first(2));
  const auto expect_per_channel = [&](size_t index, DType type, const char* role) {
    if (index >= inputs.size()) return;
    require(inputs[index].type == type, "the {} must be {}, not {}", role, type,
            inputs[index].type);
    expect_shape(inputs, index, {shape[normalize_axis(channel_axis, shape.size())]}, role);
  };
  expect_per_channel(2, DType::i32, "bias");
  expect_per_channel(3, DType::f32, "scales");
  require(op.type != DType::i32 ||
              (inputs.size() < 4 && op.op.activation.function == Unary::Function::identity),
          "int32 sums take neither scales nor an activation");
  if (op.type == DType::i32 || op.type == DType::f32) return {op.type, shape};
  return quantized_output(op, shape);
}

template <typename Op>
TensorInfo convolution_output(const Quantized<Op>& op, Infos inputs) {
  expect_count(inputs, 2, 4);
  if (!has_fixed_point_sums(inputs[0])) return product_output(op, inputs, 1);
  expect_clamp(op.op.activation);
  const TensorInfo output{op.type, shape_in_floats(op.op, inputs.first(2)), {}, op.quantization};
  expect_fixed_point_convolution(inputs, output);
  return output;
}

}  // namespace

Store store_of(const TensorInfo& output, const Unary& activation) {
  Store store{output.type, 0, -INFINITY, INFINITY};
  if (activation.function == Unary::Function::relu) store.low = 0;
  if (activation.function == Unary::Function::clip) {
    store.high = static_cast<float>(activation.beta);
    store.low = std::min(static_cast<float>(activation.alpha), store.high);
  }
  if (!output.quantization) return store;
  store.zero = output.quantization->zero_point;
  const auto lowest = static_cast<float>(range_of(output.type).lowest - store.zero);
  const auto highest =
      static_cast<float>(range_of(output.type).highest) - static_cast<float>(store.zero);
  for (float* bound : {&store.low, &store.high}) {
    *bound = std::clamp(std::nearbyint(*bound / output.quantization->scale), lowest, highest);
  }
  return store;
}

float product_factor(const TensorInfo& x, const TensorInfo& weights, const TensorInfo& output) {
  return in_steps_of(output, x.quantization->scale * weights.quantization->scale);
}

BinaryFactors factors_of(const Binary& op, const TensorInfo& a, const TensorInfo& b,
                         const TensorInfo& output) {
  if (op.function == Binary::Function::multiply) return {true, product_factor(a, b, output)};
  const float of_b = in_steps_of(output, b.quantization->scale);
  return {false, in_steps_of(output, a.quantization->scale),
          op.function == Binary::Function::add ? of_b : -of_b};
}

float pool_factor(const TensorInfo& x, const TensorInfo& output, int64_t count) {
  return in_steps_of(output, x.quantization->scale) /
         static_cast<float>(std::max<int64_t>(count, 1));
}

TensorInfo output_of(const Quantize& op, Infos inputs) {
  expect_count(inputs, 1, 1);
  require(inputs[0].type == DType::f32, "it takes float32, not {}", inputs[0].type);
  return with_strides({op.type, inputs[0].shape, {}, op.quantization});
}

TensorInfo output_of(const Dequantize& /*op*/, Infos inputs) {
  expect_count(inputs, 1, 3);
  const TensorInfo& x = inputs[0];
  require(x.quantization.has_value(), "the input {} has no scale and zero point", x);
  const auto expect_parameter = [&](size_t index, DType type, const char* role) {
    if (index >= inputs.size()) return;
    const TensorInfo& given = inputs[index];
    require(given.type == type && broadcast_shapes(x.shape, given.shape) == x.shape,
            "the {} must be {} and broadcast to {}, but are {}", role, type, x.shape, given);
  };
  expect_parameter(1, DType::f32, "scales");
  expect_parameter(2, x.type, "zero points");
  return {DType::f32, x.shape};
}

TensorInfo output_of(const Lookup& /*op*/, Infos inputs) {
  expect_count(inputs, 2, 2);
  for (const TensorInfo& input : inputs)
    require(is_byte(input.type), "it takes uint8 or int8, not {}", input.type);
  expect_shape(inputs, 1, {256}, "table");
  return {inputs[1].type, inputs[0].shape, {}, inputs[1].quantization};
}

TensorInfo output_of(const Quantized<Conv2d>& op, Infos inputs) {
  return convolution_output(op, inputs);
}

TensorInfo output_of(const Quantized<Deconv2d>& op, Infos inputs) {
  return convolution_output(op, inputs);
}

TensorInfo output_of(const Quantized<MatMul>& op, Infos inputs) {
  return product_output(op, inputs, -1);
}

TensorInfo output_of(const Quantized<Binary>& op, Infos inputs) {
  using enum Binary::Function;
  const Binary::Function f = op.op.function;
  require(f == add || f == subtract || f == multiply,
          "it can add, subtract or multiply, but not {}", name_of(op.op));
  expect_quantized_bytes(inputs);
  expect_clamp(op.op.activation);
  return quantized_output(op, shape_in_floats(op.op, inputs));
}

TensorInfo output_of(const Quantized<Pool2d>& op, Infos inputs) {
  expect_quantized_bytes(inputs);
  const Dims shape = shape_in_floats(op.op, inputs);
  const Size2d kernel = op.op.kernel;
  require(kernel.height <= largest_pooling_window / kernel.width,
          "the window is {}x{}, but may have at most {} elements", kernel.height, kernel.width,
          largest_pooling_window);
  return quantized_output(op, shape);
}

}  // namespace tilewise
