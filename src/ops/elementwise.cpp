#include <cmath>

#include "core/element.h"
#include "core/fail.h"
#include "core/strides.h"
#include "ops/describe.h"
#include "ops/infer.h"

namespace tilewise {

void expect_defined(const Unary& function, DType type) {
  using enum Unary::Function;
  const Unary::Function f = function.function;
  require(f <= atan, "there is no function {}", static_cast<int>(f));
  require(!std::isnan(function.alpha) && !std::isnan(function.beta), "a parameter of {} is NaN",
          name_of(function));
  const bool on_integers = f == relu || f == clip || f == negate || f == abs;
  require(f == identity || is_float(type) || (is_integer(type) && on_integers),
          "{} is not defined for {}", name_of(function), type);
}

TensorInfo output_of(const Unary& op, Infos inputs) {
  expect_count(inputs, 1, 1);
  expect_one_plain_type(inputs);
  expect_defined(op, inputs[0].type);
  return inputs[0];
}

TensorInfo output_of(const Binary& op, Infos inputs) {
  expect_count(inputs, 2, 2);
  expect_one_plain_type(inputs);
  using enum Binary::Function;
  const Binary::Function f = op.function;
  require(f <= prelu, "there is no function {}", static_cast<int>(f));
  const bool compares = f == equal || f == less || f == less_or_equal;
  const bool on_bits = f == bit_and || f == bit_or || f == bit_xor;
  require(compares || on_bits || f == min || f == max || inputs[0].type != DType::boolean,
          "it takes numbers, not bool");
  require(!on_bits || !is_float(inputs[0].type), "it takes integers or bool, not {}",
          inputs[0].type);
  const DType type = compares ? DType::boolean : inputs[0].type;
  expect_defined(op.activation, type);
  return {type, broadcast_shapes(inputs[0].shape, inputs[1].shape)};
}

TensorInfo output_of(const GatedActivation& op, Infos inputs) {
  expect_count(inputs, 2, 2);
  expect_floats(inputs);
  expect_defined(op.function, inputs[0].type);
  expect_shape(inputs, 1, inputs[0].shape, "gated input");
  return inputs[0];
}

TensorInfo output_of(const Where& /*op*/, Infos inputs) {
  expect_count(inputs, 3, 3);
  require(inputs[0].type == DType::boolean, "the condition must be bool, not {}", inputs[0].type);
  expect_one_plain_type(inputs.subspan(1));
  const Dims values = broadcast_shapes(inputs[1].shape, inputs[2].shape);
  return {inputs[1].type, broadcast_shapes(inputs[0].shape, values)};
}

TensorInfo output_of(const Cast& op, Infos inputs) {
  expect_count(inputs, 1, 1);
  expect_one_plain_type(inputs);
  return with_strides({op.type, inputs[0].shape});
}

}  // namespace tilewise
