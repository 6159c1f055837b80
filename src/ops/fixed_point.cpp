#include "ops/fixed_point.h"

#include <cmath>
#include <numeric>

#include "core/element.h"
#include "core/strides.h"
#include "ops/fraction.h"
#include "ops/quantized.h"

namespace tilewise {
namespace {

constexpr int most_fractional_bits = 16;
/// A product of 16-bit integers times this is below 2^51. A division of doubles then cannot round
/// onto a whole number or a tie that the exact quotient misses.
constexpr double largest_multiplier = 1 << 19;
constexpr double largest_divisor = 1 << 30;
/// So many products of int16, and a bias, have a sum below 2^53.
constexpr int64_t longest_fixed_point_sum = 1 << 22;

/// Plain integers have none.
int fractional_bits(const TensorInfo& info) {
  if (!info.quantization) return 0;
  for (int bits = 0; bits <= most_fractional_bits; ++bits) {
    if (*info.quantization == Quantization::fixed_point(bits)) return bits;
  }
  fail(
      "{} has the scale {} and the zero point {}, but fixed point has a power of 2 from 2^-16 to "
      "1, and 0",
      info, info.quantization->scale, info.quantization->zero_point);
}

Fraction fraction_of(float scale) {
  constexpr int64_t one = 1 << most_fractional_bits;
  const double steps = static_cast<double>(scale) * one;
  if (steps != std::floor(steps)) return simplest_fraction(scale);
  const auto common = static_cast<double>(std::gcd(static_cast<int64_t>(steps), one));
  return {steps / common, one / common};
}

/// From the products of a and b to the output, whose whole range it allows.
Rescaling rescaling_by(Fraction scale, const TensorInfo& a, const TensorInfo& b,
                       const TensorInfo& output) {
  int shift = fractional_bits(a) + fractional_bits(b) - fractional_bits(output);
  for (; shift < 0 && std::fmod(scale.denominator, 2) == 0; ++shift) scale.denominator /= 2;
  const double multiplier = std::ldexp(scale.numerator, std::max(-shift, 0));
  require(multiplier <= largest_multiplier && scale.denominator <= largest_divisor,
          "the scale comes to {} / {} in the output's steps, but may be at most 2^19 / 2^30 in "
          "either term: round it to a fraction with a smaller numerator",
          multiplier, scale.denominator);
  return {.multiplier = static_cast<int32_t>(multiplier),
          .divisor = static_cast<int32_t>(scale.denominator),
          .shift = std::max(shift, 0),
          .low = static_cast<int32_t>(range_of(output.type).lowest),
          .high = static_cast<int32_t>(range_of(output.type).highest)};
}

int bias_shift_of(Infos inputs) {
  if (inputs.size() < 3 || inputs[2].type == DType::i32) return 0;
  return fractional_bits(inputs[0]) + fractional_bits(inputs[1]) - fractional_bits(inputs[2]);
}

void expect_short_integers(DType type) {
  require(is_integer(type) && size_of(type) <= 2,
          "it takes and gives 8- or 16-bit integers, not {}", type);
}

void expect_fixed_point_words(const TensorInfo& info, const char* role) {
  require(info.type == DType::i16 && info.quantization,
          "the {} must be int16 fixed point, not {}{}", role, info.quantization ? "" : "plain ",
          info.type);
  fractional_bits(info);
}

}  // namespace

Rescaling rescaling_of(const ScaledMultiply& op, const TensorInfo& a, const TensorInfo& b,
                       const TensorInfo& output) {
  require(op.scale >= 0 && op.scale <= largest_multiplier,
          "the scale must be from 0 to 2^19, not {}", op.scale);
  Rescaling rescaling = rescaling_by(fraction_of(op.scale), a, b, output);
  rescaling.rounding = op.rounding;
  rescaling.saturates = op.overflow == ScaledMultiply::Overflow::saturate;
  return rescaling;
}

TensorInfo output_of(const ScaledMultiply& op, Infos inputs) {
  expect_count(inputs, 2, 2);
  const DType type = op.type.value_or(inputs[0].type);
  for (const DType each : {inputs[0].type, inputs[1].type, type}) expect_short_integers(each);
  require(op.rounding <= ScaledMultiply::Rounding::toward_zero, "there is no rounding {}",
          static_cast<int>(op.rounding));
  TensorInfo output = with_strides({type,
                                    broadcast_shapes(inputs[0].shape, inputs[1].shape),
                                    {},
                                    op.quantization ? op.quantization : inputs[0].quantization});
  rescaling_of(op, inputs[0], inputs[1], output);
  return output;
}

void expect_fixed_point_convolution(Infos inputs, const TensorInfo& output) {
  require(inputs.size() <= 3, "fixed point takes no scales");
  expect_fixed_point_words(inputs[0], "input");
  expect_fixed_point_words(inputs[1], "weights");
  expect_fixed_point_words(output, "output");
  if (inputs.size() > 2 && inputs[2].type != DType::i32)
    expect_fixed_point_words(inputs[2], "bias, unless it is int32,");
  expect_shape(inputs, 2, {output.shape[1]}, "bias");
  require(bias_shift_of(inputs) >= 0,
          "the bias has more fractional bits than the input and the weights together");
  const int64_t terms = inputs[1].elements() / std::max<int64_t>(output.shape[1], 1);
  require(terms <= longest_fixed_point_sum, "a sum has {} terms, but may have at most {}", terms,
          longest_fixed_point_sum);
}

FixedPointConvolution::FixedPointConvolution(const Operator& op, Infos inputs,
                                             const TensorInfo& output)
    : is_transposed(std::holds_alternative<Quantized<Deconv2d>>(op)),
      bias_shift(bias_shift_of(inputs)),
      rescaling(rescaling_by({}, inputs[0], inputs[1], output)) {
  const auto read_operator = [&](const auto& conv) {
    window = window_of(conv, inputs[0].shape, inputs[1].shape);
    groups = conv.groups;
    const Store bounds = store_of(output, conv.activation);
    rescaling.low = static_cast<int32_t>(bounds.low);
    rescaling.high = static_cast<int32_t>(bounds.high);
  };
  is_transposed ? read_operator(std::get<Quantized<Deconv2d>>(op).op)
                : read_operator(std::get<Quantized<Conv2d>>(op).op);
  group_inputs = inputs[0].shape[1] / groups;
  group_outputs = output.shape[1] / groups;
  const Dims& strides = inputs[1].strides;
  weights = {.group = inputs[1].shape[0] / groups * strides[0],
             .input = strides[is_transposed ? 0 : 1],
             .output = strides[is_transposed ? 1 : 0],
             .row = strides[2],
             .column = strides[3]};
}

int64_t FixedPointConvolution::source(const Window& axis, int64_t out, int64_t tap) const {
  if (!is_transposed) return axis.contains(axis.position(out, tap)) ? axis.position(out, tap) : -1;
  const int64_t spread = out - axis.position(0, tap);
  const bool exists = spread % axis.stride == 0 && axis.contains(spread / axis.stride);
  return exists ? spread / axis.stride : -1;
}

}  // namespace tilewise
