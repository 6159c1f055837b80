// Between real numbers and quantised ones. Ties round to even.
#include "onnx/operators/quantization.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/element.h"
#include "onnx/operators/formulas.h"
#include "onnx/operators/operators.h"
#include "onnx/operators/quantized_blocks.h"
#include "onnx/reader/scope.h"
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
  const std::optional<DType> four_bit_type = find_four_bit_dtype(node.integer("output_dtype", 0));
  const std::optional<DType> output_type =
      four_bit_type ? four_bit_type : read_type(node, "output_dtype");
  const std::optional<DType> precision = read_type(node, "precision");
  const bool has_four_bits = four_bit_type || node.has_four_bits(2);
  require(!output_type || !node.has_input(2) || four_bit_type.has_value() == node.has_four_bits(2),
          "output_dtype is not the type of the zero point");
  if (has_four_bits) node.scope().four_bit_values().insert(node.node().outputs[0]);
  return [=](Tracer& t) {
    const Term x = t.input(0);
    const Term scale = granularity.spread(t.input(1), x);
    const Term zero_point =
        t.has_input(2) ? t.input(2) : t.scalar(output_type.value_or(DType::u8), 0);
    require(!output_type || output_type == zero_point.type(),
            "output_dtype is not the zero point's {}", zero_point.type());
    const DType asked = precision.value_or(scale.type());
    const Term y = quantized(x.cast(is_float(asked) ? asked : DType::f64), scale,
                             granularity.spread(zero_point, x));
    if (!has_four_bits) return y;
    return y.then(y.type() == DType::i8 ? Clip(-8, 7) : Clip(0, 15));
  };
}

/// Whether these are weights that Dequantize cannot keep narrow: it has no blocks, and gives
/// float32 alone.
bool needs_blocks(Term x, Term scale, Granularity granularity, DType type) {
  if (!x.is_constant() || !is_byte(x.type()) || x.rank() == 0) return false;
  if (scale.type() != DType::f32 && !is_half(scale.type())) return false;
  return (granularity.block_size > 0 && scale.elements() > 1) || (is_half(type) && x.rank() == 2);
}

Lowering dequantize(NodeReader& node) {
  const Granularity granularity = read_granularity(node);
  const std::optional<DType> output_type = read_type(node, "output_dtype");
  require(!node.has_input(2) || node.has_four_bits(0) == node.has_four_bits(2),
          "only one of the tensor and its zero point has 4 bits");
  if (const auto packed = read_packed_weights(node, granularity, output_type)) return *packed;
  return [=](Tracer& t) {
    const Term x = t.input(0);
    const DType type = output_type.value_or(t.input(1).type());
    require(is_float(type), "it cannot dequantise to {}", type);
    if (needs_blocks(x, t.input(1), granularity, type))
      return narrowed_to(type, dequantized_blocks(x, t.input(1), zero_point_of(x, 2), granularity));
    const Term scale = granularity.spread(t.input(1), x);
    return dequantized(x, scale, granularity.spread(zero_point_of(x, 2), x), type);
  };
}

Lowering quantize_dynamically(NodeReader& /*node*/) {
  return [](Tracer& t) -> Lowered {
    const auto [values, scale, zero_point] = dynamically_quantized(t.input(0));
    return {values, scale, zero_point};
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
  const Term wide = steps.cast(is_half(steps.type()) ? DType::f32 : steps.type());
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
  const std::optional<double> step = known_number(scale);
  const std::optional<double> zero = known_number(zero_point);
  const bool is_word = is_integer(zero_point.type()) && size_of(zero_point.type()) == 2;
  if (is_word && x.type() == DType::f32 && step && zero && *step > 0 &&
      std::isnormal(static_cast<float>(*step))) {
    const Quantization known{static_cast<float>(*step), static_cast<int32_t>(*zero)};
    return x.then(Quantize{zero_point.type(), known}).then(Reinterpret{});
  }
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
  const DType wide = is_half(type) ? DType::f32 : type;
  const DType exact = size_of(x.type()) <= 2 ? DType::f32 : DType::i64;
  const Term steps = centred(x, zero_point, known_number(zero_point) == 0 ? wide : exact);
  return (steps.cast(wide) * scale.cast(wide)).cast(type);
}

DynamicallyQuantized dynamically_quantized(Term x) {
  require(x.type() == DType::f32, "it takes float32, not {}", x.type());
  Tracer& t = x.tracer();
  const Dims axes = all_axes(x.rank());
  const Term low = x.then(Reduce{Reduce::Function::min, axes}).then(Clip(-HUGE_VAL, 0));
  const Term high = x.then(Reduce{Reduce::Function::max, axes}).then(Relu{});
  const Term scale = where(t.emit_incidental(Binary{Binary::Function::equal}, {low, high}),
                           x.number(1), (high - low) / 255);
  const Term zero_point = quantized(low.then(Unary::Function::abs), scale, t.scalar(DType::u8, 0));
  return {quantized(x, scale, zero_point), scale, zero_point};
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
