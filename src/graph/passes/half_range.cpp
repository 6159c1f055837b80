#include "graph/passes/half_range.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/element.h"
#include "graph/passes/rewriter.h"
#include "ops/movement.h"
#include "ops/traits.h"
#include "reference/numbers.h"

namespace tilewise {
namespace {

constexpr double largest_half = 65504;
constexpr double least_normal_half = 0x1p-14;

/// The magnitudes of floats are in the order of their bits, with NaN last.
template <typename Bits>
Bits largest_bits(const Tensor& constant) {
  constexpr Bits magnitude = std::numeric_limits<Bits>::max() / 2;
  const Bytes bytes = bytes_spanned(constant.info());
  const std::byte* first = static_cast<const std::byte*>(constant.raw_data()) + bytes.begin;
  Bits largest = 0;
  for (size_t i = 0; i < bytes.size; i += sizeof(Bits)) {
    largest = std::max<Bits>(largest, load<Bits>(first + i) & magnitude);
  }
  return largest;
}

double largest_magnitude(const Tensor& constant) {
  return constant.type() == DType::f16 ? to_float(Half{largest_bits<uint16_t>(constant)})
                                       : std::bit_cast<float>(largest_bits<uint32_t>(constant));
}

bool fits_halves(const Tensor& constant) { return largest_magnitude(constant) <= largest_half; }

double largest_channel_scale(const Step& step) {
  double scale = step.fusion.channel_scale.empty() ? 1 : 0;
  for (const double factor : step.fusion.channel_scale) scale = std::max(scale, std::abs(factor));
  return scale;
}

/// The reciprocal of the least magnitude.
double largest_reciprocal(const Tensor& constant) {
  double largest = 0;
  for (const double divisor : reference::read(without_broadcast(constant)))
    largest = std::max(largest, 1 / std::abs(divisor));
  return largest;
}

bool fills_beyond_halves(const Program& program, const Step& step) {
  const Operator& op = step.op;
  std::optional<Scalar> value;
  if (const auto* pad = std::get_if<Pad>(&op)) value = pad->value;
  if (const auto* resize = std::get_if<Resize>(&op)) value = resize->outside_value;
  if (value) program.assumptions.pin_operator(step.origin);
  const double number =
      std::visit([](auto x) { return static_cast<double>(x); }, value.value_or(0.0));
  return std::isfinite(number) && std::abs(number) > largest_half;
}

}  // namespace

Growth growth_of(const Program& program, const Step& step) {
  using enum Unary::Function;
  const auto [last, low, high] = last_function(step.op);
  if (last == clip && low >= -largest_half && high <= largest_half) return Growth::bounds;
  if (is_among(last, {exp, reciprocal, affine, scaled_tanh})) return Growth::enlarges;
  if (is_among(last, {sigmoid, hard_sigmoid, tanh, erf, sin, cos, log, sqrt, asin, acos, atan}))
    return Growth::bounds;
  if (const auto* softmax = std::get_if<Softmax>(&step.op);
      softmax != nullptr && softmax->logarithm)
    return Growth::enlarges;
  if (is(OperatorKind::normalization, step.op)) return Growth::bounds;
  if (const auto* binary = std::get_if<Binary>(&step.op)) {
    using enum Binary::Function;
    // To divide by a computed number is to normalise.
    if (binary->function == divide && !program[step.inputs[1]].constant) return Growth::bounds;
    const bool squares = binary->function == multiply && step.inputs[0] == step.inputs[1];
    return squares || binary->function == power ? Growth::enlarges : Growth::keeps;
  }
  if (const auto* reduce = std::get_if<Reduce>(&step.op)) {
    using enum Reduce::Function;
    return is_among(reduce->function, {sum, product}) ? Growth::enlarges : Growth::keeps;
  }
  const bool enlarges = is_any<CumulativeSum>(step.op) || fills_beyond_halves(program, step);
  return enlarges ? Growth::enlarges : Growth::keeps;
}

bool tolerates_rounding(const Program& program, const Step& step, size_t input) {
  if (channel_axis(program, step)) return true;
  using enum Unary::Function;
  if (is_among(last_function(step.op).function,
               {exp, reciprocal, sqrt, log, sin, cos, floor, ceil, round, threshold, asin, acos})) {
    return false;
  }
  if (const auto* binary = std::get_if<Binary>(&step.op)) {
    using enum Binary::Function;
    if (binary->function == divide) return input == 0;
    return is_among(binary->function, {add, subtract, multiply, min, max, prelu});
  }
  if (is_any<Unary, Pool2d, Reduce, Resize>(step.op)) return true;
  return input == 0 &&
         is_any<BatchNorm, InstanceNorm, LayerNorm, GridSample, RotaryEmbedding>(step.op);
}

std::optional<double> largest_factor(const Program& program, const Step& step) {
  const bool divides = is_binary(step.op, Binary::Function::divide);
  const bool multiplies = is_binary(step.op, Binary::Function::multiply);
  if (!divides && !multiplies && !channel_axis(program, step)) return std::nullopt;
  const bool is_first = multiplies && program[step.inputs[0]].constant;
  const Tensor* factor = program.read_constant(step.inputs[is_first ? 0 : 1]);
  if (factor == nullptr || !is_among(factor->type(), {DType::f16, DType::f32})) return std::nullopt;
  return divides ? largest_reciprocal(*factor)
                 : largest_magnitude(*factor) * largest_channel_scale(step);
}

bool constant_fits_halves(const Program& program, const Step& step, size_t input, double factor) {
  if (input == 1 && is_binary(step.op, Binary::Function::divide)) return factor <= largest_half;
  if (input == 1 && channel_axis(program, step))
    return factor == 0 || (factor >= least_normal_half && factor <= largest_half);
  return program.is_constant_with(fits_halves, step.inputs[input]);
}

bool scale_fits_fed_halves(const Step& step) {
  return std::all_of(
      step.fusion.channel_scale.begin(), step.fusion.channel_scale.end(),
      [](float scale) { return std::abs(scale) <= 1 && std::abs(scale) >= 0x1p-6F; });
}

}  // namespace tilewise
