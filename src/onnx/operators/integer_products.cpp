// Convolutions and matrix products of quantised tensors. Their integer sums are exact.
#include <utility>

#include "onnx/operators/formulas.h"
#include "onnx/operators/matrices.h"
#include "onnx/operators/operators.h"
#include "onnx/operators/quantization.h"
#include "onnx/operators/windows.h"
#include "ops/quantized.h"

namespace tilewise::onnx {
namespace {

struct Factor {
  Term values;
  Term zero_point;  ///< it broadcasts to them
};

/// Emits a Quantized operator, given its inputs and its output's type and quantisation.
using Multiply = std::function<Term(const Terms& inputs, DType, Quantization)>;

Multiply by_convolution(const Conv2d& op) {
  return [op](const Terms& inputs, DType type, Quantization quantization) {
    return on_line_or_image(Quantized{op, type, quantization}, inputs);
  };
}

Term by_matmul(const Terms& inputs, DType type, Quantization quantization) {
  return numpy_matmul(Quantized{MatMul{}, type, quantization}, inputs);
}

Term labelled(Term values, int32_t zero_point = 0) {
  return values.then(Reinterpret{Quantization{1, zero_point}});
}

/// A zero point that is known goes with its factor. Any other is spread out to stand in for its
/// factor, by  (a - za)(b - zb) = a b - za b - a zb + za zb.  For a, `stand_in` is the shape.
Term integer_sums(const Multiply& multiply, Factor a, Factor b, const Dims& stand_in,
                  int64_t channels) {
  expect_zero_point_for(a.values, a.zero_point);
  expect_zero_point_for(b.values, b.zero_point);
  const std::optional<int32_t> a_zero = known_zero_point(a.zero_point);
  const std::optional<int32_t> b_zero = known_zero_point(b.zero_point);
  const auto times = [&](Term right) {
    const Term left = labelled(a.values, a_zero.value_or(0));
    if (a_zero) return multiply({left, right}, DType::i32, {});
    const Term excess = multiply({labelled(a.zero_point.expand(stand_in)), right}, DType::i32, {});
    if (excess.elements() != channels) return multiply({left, right}, DType::i32, {}) - excess;
    // As with dynamic quantisation, it is one number for each channel, and so can be the bias.
    return multiply({left, right, (excess.number(0) - excess).reshape({channels})}, DType::i32, {});
  };
  const Term sums = times(labelled(b.values, b_zero.value_or(0)));
  return b_zero ? sums : sums - times(labelled(b.zero_point.expand(b.values.shape())));
}

/// The inputs that QLinearConv and QLinearMatMul have in common.
struct QLinear {
  explicit QLinear(Tracer& t)
      : a{t.input(0), t.input(2)},
        b{t.input(3), t.input(5)},
        a_scale(t.input(1)),
        b_scale(t.input(4)),
        scale(per_tensor(t.input(6))),
        zero_point(per_tensor(t.input(7))) {}

  /// As one operator, if its scales and zero points allow that.
  std::optional<Term> at_once(const Multiply& multiply, int64_t channels,
                              std::optional<Term> bias) const {
    expect_zero_point_for(a.values, a.zero_point);
    expect_zero_point_for(b.values, b.zero_point);
    const int64_t scales = b_scale.elements();
    if (a_scale.elements() != 1 || (scales != 1 && b_scale.shape() != Dims{channels}))
      return std::nullopt;
    const bool is_per_channel = scales > 1;
    const auto of_a = known_quantization(a_scale, a.zero_point);
    const auto of_b =
        known_quantization(is_per_channel ? b_scale.number(1) : b_scale, b.zero_point);
    const auto of_output = known_quantization(scale, zero_point);
    if (!of_a || !of_b || !of_output) return std::nullopt;
    Terms inputs{a.values.then(Reinterpret{of_a}), b.values.then(Reinterpret{of_b})};
    if (bias || is_per_channel)
      inputs.push_back(bias ? *bias : scale.tracer().scalar(DType::i32, 0).expand({channels}));
    if (is_per_channel) inputs.push_back(b_scale.cast(DType::f32));
    return multiply(inputs, zero_point.type(), *of_output).then(Reinterpret{});
  }

  /// The two scales must broadcast to the sums by now.
  Term requantized(Term sums) const {
    const Term multiplier =
        a_scale.cast(DType::f32) * b_scale.cast(DType::f32) / scale.cast(DType::f32);
    expect_to_fit(multiplier, "scale", sums);
    return quantized(sums.cast(DType::f32) * multiplier, zero_point);
  }

  Factor a;
  Factor b;
  Term a_scale;
  Term b_scale;
  Term scale;
  Term zero_point;
};

bool is_volume(Term x) { return x.rank() > 4; }

/// With `before` and `after` of its zero point along an axis, as a Pad would give if it knew that.
Term padded(Factor x, int axis, int64_t before, int64_t after) {
  if (before == 0 && after == 0) return x.values;
  const auto border = [&](int64_t size) {
    Dims shape = x.values.shape();
    shape[axis] = size;
    return x.zero_point.expand(shape);
  };
  return concat({border(before), x.values, border(after)}, axis);
}

/// Once the pads are written out, a zero point that is not known has the same share in every
/// window.
Term sums_in_a_plane(Conv2d op, Factor x, Factor weights) {
  Dims window = x.values.shape();
  if (!known_zero_point(x.zero_point)) {
    expect_zero_point_for(x.values, x.zero_point);
    // This is for its checks, before anything is made of the sizes.
    by_convolution(op)({labelled(x.values), labelled(weights.values)}, DType::i32, {});
    const auto take_in = [&](int axis, int64_t before, int64_t after, int64_t dilation) {
      x.values = padded(x, axis, before, after);
      window[axis] = (weights.values.size(axis) - 1) * dilation + 1;
    };
    const Pads2d pads = std::exchange(op.pads, {});
    window[0] = 1;
    take_in(window.size() - 1, pads.left, pads.right, op.dilation.width);
    if (window.size() == 4) take_in(2, pads.top, pads.bottom, op.dilation.height);
  }
  return integer_sums(by_convolution(op), x, weights, window, weights.values.size(0));
}

Term convolution_sums(const Convolution& convolution, Factor x, Factor weights) {
  if (!is_volume(x.values))
    return sums_in_a_plane(convolution.in_a_plane(x.values, weights.values), x, weights);
  // float64 holds every sum exactly. They then wrap around into int32.
  return convolution(centred(x.values, x.zero_point, DType::f64),
                     centred(weights.values, weights.zero_point, DType::f64))
      .cast(DType::i64)
      .cast(DType::i32);
}

Lowering integer_convolution(NodeReader& node) {
  return [convolution = Convolution(node)](Tracer& t) {
    const Term x = t.input(0);
    const Term weights = t.input(1);
    return convolution_sums(
        convolution, {x, per_tensor(zero_point_of(x, 2))},
        {weights, Granularity{.axis = 0}.spread(zero_point_of(weights, 3), weights)});
  };
}

Lowering quantized_convolution(NodeReader& node) {
  return [convolution = Convolution(node)](Tracer& t) {
    QLinear in(t);
    in.a_scale = per_tensor(in.a_scale);
    const std::optional<Term> bias = t.optional_input(8);
    const int64_t channels = in.b.values.size(0);
    in.a.zero_point = per_tensor(in.a.zero_point);
    in.b.zero_point = Granularity{.axis = 0}.spread(in.b.zero_point, in.b.values);
    if (!is_volume(in.a.values)) {
      const Conv2d op = convolution.in_a_plane(in.a.values, in.b.values);
      if (const auto y = in.at_once(by_convolution(op), channels, bias)) return *y;
    }
    Term sums = convolution_sums(convolution, in.a, in.b);
    if (bias) {
      require(bias->shape() == Dims{channels}, "the bias must be [{}], not {}", channels,
              bias->shape());
      sums = sums + lying_along(*bias, 1, sums.rank());
    }
    in.b_scale = Granularity{.axis = 1}.spread(in.b_scale, sums);
    return in.requantized(sums);
  };
}

// A product's left operand may have a scale or zero point for each row, and its right operand one
// for each column.

Term per_row(Term parameter) {
  if (parameter.elements() == 1) return parameter.reshape({});
  const Term column = parameter.rank() == 1 ? parameter.unsqueeze(1) : parameter;
  require(column.size(-1) == 1, "a scale or zero point for each row cannot be {}", column.shape());
  return column;
}

Term per_column(Term parameter) {
  if (parameter.elements() == 1) return parameter.reshape({});
  require(parameter.rank() == 1 || parameter.size(-2) == 1,
          "a scale or zero point for each column cannot be {}", parameter.shape());
  return parameter;
}

int64_t columns_of(Term b) { return b.rank() > 1 ? b.size(-1) : 1; }

Term matmul_sums(Factor a, Factor b) {
  const bool has_one_zero = a.zero_point.rank() == 0 && a.values.rank() >= 2;
  return integer_sums(by_matmul, a, b, has_one_zero ? Dims{1, a.values.size(-1)} : a.values.shape(),
                      columns_of(b.values));
}

Lowering matmul_integer(NodeReader& /*node*/) {
  return [](Tracer& t) {
    const Term a = t.input(0);
    const Term b = t.input(1);
    return integer_product(a, b, zero_point_of(a, 2), zero_point_of(b, 3));
  };
}

Lowering quantized_product(NodeReader& /*node*/) {
  return [](Tracer& t) {
    QLinear in(t);
    for (Term* parameter : {&in.a.zero_point, &in.a_scale}) *parameter = per_row(*parameter);
    for (Term* parameter : {&in.b.zero_point, &in.b_scale}) *parameter = per_column(*parameter);
    const std::optional<Term> y = in.at_once(by_matmul, columns_of(in.b.values), std::nullopt);
    return y ? *y : in.requantized(matmul_sums(in.a, in.b));
  };
}

}  // namespace

Term integer_product(Term a, Term b, Term a_zero_point, Term b_zero_point) {
  return matmul_sums({a, per_row(a_zero_point)}, {b, per_column(b_zero_point)});
}

OperatorTable integer_product_operators() {
  static constexpr OperatorRow rows[] = {
      {"ConvInteger", 2, 4, integer_convolution},
      {"MatMulInteger", 2, 4, matmul_integer},
      {"QLinearConv", 8, 9, quantized_convolution},
      {"QLinearMatMul", 8, 8, quantized_product},
  };
  return rows;
}

}  // namespace tilewise::onnx
