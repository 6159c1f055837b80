#include "ops/block_quantized.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/element.h"
#include "core/fail.h"
#include "core/strides.h"
#include "ops/quantized.h"

namespace tilewise {

Quantization dynamic_quantization(float low, float high) {
  if (!std::isfinite(low) || !std::isfinite(high)) return {NAN, 0};
  low = std::min(low, 0.0F);
  high = std::max(high, 0.0F);
  const float scale = low == high ? 1 : (high - low) / 255;
  const float zero = std::nearbyint(-low / scale);
  return {scale, zero > 0 ? static_cast<int32_t>(std::min(zero, 255.0F)) : 0};
}

TensorInfo output_of(const DequantizeBlocks& op, Infos inputs) {
  require(op.bits == 4 || op.bits == 8, "it takes codes of 4 or 8 bits, not {}", op.bits);
  require(op.block_size > 0, "the block size cannot be {}", op.block_size);
  expect_count(inputs, 3, 3);
  for (const TensorInfo& input : inputs) expect_one_plain_type({&input, 1});
  const TensorInfo& codes = inputs[0];
  require(is_byte(codes.type), "the codes must be uint8 or int8, not {}", codes.type);
  const int axis = normalize_axis(op.axis, codes.rank());
  const int last = codes.rank() - 1;
  const int64_t per_byte = 8 / op.bits;
  Dims shape = codes.shape;
  shape[last] = checked_multiply(shape[last], per_byte);

  const auto is_real = [](DType type) { return type == DType::f32 || is_half(type); };
  require(is_real(inputs[1].type), "the scales cannot be {}", inputs[1].type);
  require(is_real(inputs[2].type) || inputs[2].type == codes.type,
          "the zero points must be floats or {}, not {}", codes.type, inputs[2].type);
  Dims blocks = shape;
  blocks[axis] = shape[axis] == 0 ? 0 : (shape[axis] - 1) / op.block_size + 1;
  if (inputs[1].rank() > 0) expect_shape(inputs, 1, blocks, "scales");
  if (inputs[2].type == codes.type) blocks[last] = ceil_div(blocks[last], per_byte);
  if (inputs[2].rank() > 0) expect_shape(inputs, 2, blocks, "zero points");
  return {DType::f32, shape};
}

TensorInfo output_of(const BlockMatMul& op, Infos inputs) {
  using enum BlockMatMul::Input;
  require(op.input <= dynamic, "there is no kind of input {}", static_cast<int>(op.input));
  expect_count(inputs, 4, 5);
  const TensorInfo& a = inputs[0];
  require(a.type == DType::f32 && a.rank() > 0, "the input must be float32 [...,K], not {}", a);
  expect_defined(op.activation, a.type);
  expect_rank(inputs[1], 2, "codes", "a matrix");
  const Dims weights = output_of(op.weights, inputs.subspan(1, 3)).shape;
  const int axis = normalize_axis(op.weights.axis, 2);
  require(weights[axis] >= a.shape.back(), "the input {} is deeper than the weights, which have {}",
          a.shape, weights[axis]);
  require(op.input != dynamic ||
              (op.weights.bits == 8 && op.weights.block_size >= weights[axis] &&
               weights[axis] <= deepest_dynamic_product && is_integer(inputs[3].type)),
          "a dynamically quantised input needs one block of at most {} bytes, with integer zero "
          "points",
          deepest_dynamic_product);
  Dims shape = a.shape;
  shape[a.rank() - 1] = weights[1 - axis];
  expect_shape(inputs, 4, {shape.back()}, "bias");
  if (inputs.size() > 4)
    require(inputs[4].type == a.type, "the bias must be float32, not {}", inputs[4].type);
  return {a.type, shape};
}

}  // namespace tilewise
