#include "onnx/operators/scaled_products.h"

#include "core/element.h"
#include "onnx/operators/formulas.h"
#include "onnx/operators/packed_codes.h"
#include "onnx/operators/quantization.h"
#include "ops/block_quantized.h"
#include "ops/quantized.h"

namespace tilewise::onnx {
namespace {

bool suits_block_matmul(Tracer& t) {
  const Term a = t.input(dynamic_input::a);
  const Term b = t.input(dynamic_input::b);
  const Term scales = t.input(dynamic_input::column_scales);
  const Term zero_points = t.input(dynamic_input::column_zero_points);
  if (a.type() != DType::f32 || a.rank() == 0 || !b.is_constant() || !is_byte(b.type()) ||
      b.rank() != 2 || b.size(0) != a.size(-1)) {
    return false;
  }
  const auto is_per_column = [&](Term parameter) {
    return parameter.is_constant() &&
           (parameter.rank() == 0 || parameter.shape() == Dims{1, b.size(1)});
  };
  return b.size(0) > 0 && b.size(0) <= deepest_dynamic_product && is_per_column(scales) &&
         is_per_column(zero_points) && scales.type() == DType::f32 &&
         zero_points.type() == b.type() && t.input(dynamic_input::scale).rank() <= a.rank();
}

Term plus_column_bias(Term y, std::optional<Term> bias) {
  if (!bias) return y;
  expect_to_fit(*bias, "bias", y);
  return y + without_half(*bias);
}

}  // namespace

Lowered scaled_integer_product(Tracer& t) {
  const Term a = t.input(0);
  const Term b = t.input(1);
  const Term sums = integer_product(a, b, zero_point_of(a, 4), zero_point_of(b, 5));
  const auto factor = [&](size_t index) {
    const Term scale = without_half(t.input(index));
    if (scale.elements() == 1) return scale.reshape({});
    expect_to_fit(scale, "scale", sums);
    return scale;
  };
  const Term y = sums.cast(DType::f32) * (factor(2) * factor(3));
  return narrowed_to(t.input(2).type(), plus_column_bias(y, t.optional_input(6)));
}

Lowered column_parameters(Tracer& t) {
  const Term b = t.input(0);
  const auto as_row = [&](Term parameter) {
    if (parameter.elements() == 1) return parameter.reshape({});
    const bool is_row = b.rank() == 2 && (parameter.shape() == Dims{b.size(1)} ||
                                          parameter.shape() == Dims{1, b.size(1)});
    return is_row ? collapsed_if_uniform(parameter.reshape({1, b.size(1)})) : parameter;
  };
  return {as_row(t.input(1)), as_row(zero_point_of(b, 2))};
}

Lowered dynamic_product(Tracer& t) {
  const Term a = t.input(dynamic_input::a);
  const Term b = t.input(dynamic_input::b);
  const std::optional<Term> bias = t.optional_input(dynamic_input::bias);
  if (suits_block_matmul(t)) {
    const BlockMatMul op{{0, b.size(0), 8}, BlockMatMul::Input::dynamic};
    Terms operands{a, b, t.input(dynamic_input::column_scales),
                   t.input(dynamic_input::column_zero_points)};
    if (bias) operands.push_back(*bias);
    return t.emit(op, operands);
  }
  const DynamicallyQuantized left = dynamically_quantized(a);
  const Term sums =
      integer_product(left.values, b, left.zero_point, zero_point_of(b, dynamic_input::zero_point));
  const Term y = sums.cast(DType::f32) * (left.scale * t.input(dynamic_input::scale));
  return plus_column_bias(y, bias);
}

}  // namespace tilewise::onnx
