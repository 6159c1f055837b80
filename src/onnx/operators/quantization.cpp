// Between real numbers and quantised ones. Ties round to even.
#include "onnx/operators/quantization.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/element.h"
#include "onnx/operators/formulas.h"
#include "onnx/operators/operators.h"
#include "ops/quantized.h"

namespace tilewise::onnx {
namespace {

std::optional<double> known_throughout(Term parameter) {
  if (!parameter.is_constant() || parameter.elements() == 0 || parameter.elements() > 1 << 16)
    return std::nullopt;
  const std::vector<double> values = parameter.values<double>();
  const bool is_uniform = std::count(values.begin(), values.end(), values[0]) == std::ssize(values);
  return is_uniform ? std::optional(values[0]) : std::nullopt;
}

Granularity read_granularity(NodeReader& node) {
  const Granularity granularity{node.axis(1), node.integer("block_size", 0)};
  require(granularity.block_size >= 0, "the block size cannot be {}", granularity.block_size);
  return granularity;
}

/// Nothing, for the default of 0.
std::optional<DType> read_type(NodeReader& node, std::string_view name) {
  const int64_t data_type = node.integer(name, 0);
  return data_type == 0 ? std::nullopt : std::optional(dtype_from(data_type));
}

Lowering quantize(NodeReader& node) {
  node.ignore("saturate");  // it applies to 8-bit floats alone
  const Granularity granularity = read_granularity(node);
  const std::optional<DType> output_type = read_type(node, "output_dtype");
  const std::optional<DType> precision = read_type(node, "precision");
  return [=](Tracer& t) {
    const Term x = t.input(0);
    const Term scale = granularity.spread(t.input(1), x);
    const Term zero_point =
        t.has_input(2) ? t.input(2) : t.scalar(output_type.value_or(DType::u8), 0);
    require(!output_type || output_type == zero_point.type(),
            "output_dtype is not the zero point's {}", zero_point.type());
    const DType asked = precision.value_or(scale.type());
    return quantized(x.cast(is_float(asked) ? asked : DType::f64), scale,
                     granularity.spread(zero_point, x));
  };
}

Lowering dequantize(NodeReader& node) {
  const Granularity granularity = read_granularity(node);
  const std::optional<DType> output_type = read_type(node, "output_dtype");
  return [=](Tracer& t) {
    const Term x = t.input(0);
    const Term scale = granularity.spread(t.input(1), x);
    const DType type = output_type.value_or(scale.type());
    require(is_float(type), "it cannot dequantise to {}", type);
    return dequantized(x, scale, granularity.spread(zero_point_of(x, 2), x), type);
  };
}

Lowering quantize_dynamically(NodeReader& /*node*/) {
  return [](Tracer& t) -> Lowered {
    const Term x = t.input(0);
    require(x.type() == DType::f32, "it takes float32, not {}", x.type());
    const Dims axes = all_axes(x.rank());
    const Term low = x.then(Reduce{Reduce::Function::min, axes}).then(Clip(-HUGE_VAL, 0));
    const Term high = x.then(Reduce{Reduce::Function::max, axes}).then(Relu{});
    const Term scale = where(t.emit_incidental(Binary{Binary::Function::equal}, {low, high}),
                             x.number(1), (high - low) / 255);
    const Term zero_point =
        quantized(low.then(Unary::Function::abs), scale, t.scalar(DType::u8, 0));
    return {quantized(x, scale, zero_point), scale, zero_point};
  };
}

}  // namespace

Term Granularity::spread(Term parameter, Term x) const {
  if (parameter.elements() == 1) return parameter.reshape({});
  const int along = x.axis(axis);
  const int64_t size = x.size(along);
  Dims expected = block_size == 0 ? Dims{size} : x.shape();
  if (block_size > 0) expected[along] = ceil_div(size, block_size);
  require(parameter.shape() == expected,
          "a scale or zero point for axis {} of {} must be one value or {}, not {}", along,
          x.shape(), expected, parameter.shape());
  if (block_size == 0) return lying_along(parameter, along, x.rank());
  Tracer& t = x.tracer();
  return t.emit(Gather{along}, {parameter, t.indices(size) / static_cast<double>(block_size)});
}

void expect_zero_point_for(Term x, Term zero_point) {
  require(is_integer(x.type()), "a quantised tensor must have integers, not {}", x.type());
  require(zero_point.type() == x.type(), "the zero point is {}, but its tensor is {}",
          zero_point.type(), x.type());
  expect_to_fit(zero_point, "zero point", x);
}

std::optional<int32_t> known_zero_point(Term zero_point) {
  const std::optional<double> value =
      is_byte(zero_point.type()) ? known_throughout(zero_point) : std::nullopt;
  return value ? std::optional(static_cast<int32_t>(*value)) : std::nullopt;
}

std::optional<Quantization> known_quantization(Term scale, Term zero_point) {
  const auto step = static_cast<float>(known_throughout(scale).value_or(0));
  const std::optional<int32_t> zero = known_zero_point(zero_point);
  if (!zero || !std::isnormal(step) || step < 0) return std::nullopt;
  return Quantization{step, *zero};
}

Term per_tensor(Term parameter) {
  require(parameter.elements() == 1, "this scale or zero point must be one value, not {}",
          parameter.info());
  return parameter.reshape({});
}

Term centred(Term x, Term zero_point, DType type) {
  expect_zero_point_for(x, zero_point);
  return known_number(zero_point) == 0 ? x.cast(type) : x.cast(type) - zero_point.cast(type);
}

Term quantized(Term steps, Term zero_point) {
  const DType type = zero_point.type();
  require(is_integer(type) && size_of(type) <= 2, "it cannot quantise to {}", type);
  const Term wide = steps.cast(steps.type() == DType::f16 ? DType::f32 : steps.type());
  // Quantize rounds, adds and saturates in one pass, and is faster than Cast at the last alone.
  const bool can_quantize = is_byte(type) && wide.type() == DType::f32;
  const auto quantize_to = [&](Term x, int32_t zero) {
    return x.then(Quantize{type, {1, zero}}).then(Reinterpret{});
  };
  if (const auto zero = known_zero_point(zero_point); zero && can_quantize)
    return quantize_to(wide, *zero);
  const Term whole =
      wide.then_incidentally(Unary{Unary::Function::round}) + zero_point.cast(wide.type());
  return can_quantize ? quantize_to(whole, 0) : whole.cast(type);
}

Term quantized(Term x, Term scale, Term zero_point) {
  if (const auto known = known_quantization(scale, zero_point); known && x.type() == DType::f32)
    return x.then(Quantize{zero_point.type(), *known}).then(Reinterpret{});
  return quantized(x / scale.cast(x.type()), zero_point);
}

Term dequantized(Term x, Term scale, Term zero_point, DType type) {
  expect_zero_point_for(x, zero_point);
  if (const auto zero = known_zero_point(zero_point); zero && type == DType::f32) {
    if (const auto known = known_quantization(scale, zero_point))
      return x.then(Reinterpret{known}).then(Dequantize{});
    return x.tracer().emit(Dequantize{},
                           {x.then(Reinterpret{Quantization{1, *zero}}), scale.cast(type)});
  }
  // Weights with a zero point for each channel stay integers, for the passes to multiply as such.
  if (is_byte(x.type()) && type == DType::f32 && x.is_constant() && scale.is_constant() &&
      zero_point.is_constant()) {
    return x.tracer().emit(Dequantize{},
                           {x.then(Reinterpret{Quantization{}}), scale.cast(type), zero_point});
  }
  const Term steps = centred(x, zero_point, size_of(x.type()) <= 2 ? DType::f32 : DType::i64);
  const DType wide = type == DType::f16 ? DType::f32 : type;
  return (steps.cast(wide) * scale.cast(wide)).cast(type);
}

Term zero_point_of(Term x, size_t input) {
  return x.tracer().has_input(input) ? x.tracer().input(input) : x.number(0);
}

OperatorTable quantization_operators() {
  static constexpr OperatorRow rows[] = {
      {"DequantizeLinear", 2, 3, dequantize},
      {"DynamicQuantizeLinear", 1, 1, quantize_dynamically, 3},
      {"QuantizeLinear", 2, 3, quantize},
  };
  return rows;
}

}  // namespace tilewise::onnx
