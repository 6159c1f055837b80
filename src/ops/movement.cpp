#include "ops/movement.h"

#include <cfloat>
#include <cmath>
#include <utility>

#include "core/arithmetic.h"
#include "core/element.h"
#include "ops/infer.h"

namespace tilewise {
namespace {

template <typename T>
bool holds(DType type, T value) {
  if (is_float(type)) return true;
  const IntegerRange range = range_of(type);
  if constexpr (std::is_floating_point_v<T>) {
    return value == std::trunc(value) && value >= static_cast<double>(range.lowest) &&
           value < static_cast<double>(range.highest) + 1;
  } else {
    return std::cmp_greater_equal(value, range.lowest) && std::cmp_less_equal(value, range.highest);
  }
}

}  // namespace

std::optional<View> view_of(const Operator& op, const TensorInfo& input) {
  if (const auto* s = std::get_if<Slice>(&op)) {
    return sliced(input, s->axis, s->start, s->stop, s->step);
  }
  if (const auto* t = std::get_if<Transpose>(&op)) return View{transposed(input, t->order)};
  if (const auto* e = std::get_if<Expand>(&op)) return View{broadcast_to(input, e->shape)};
  if (const auto* r = std::get_if<Reinterpret>(&op)) {
    return View{{input.type, input.shape, input.strides, r->quantization}};
  }
  if (const auto info = reshaped(input, std::get<Reshape>(op).shape)) return View{*info};
  return std::nullopt;
}

Tensor scalar_tensor(DType type, double value) {
  Tensor tensor({.type = type});
  store_as(type, tensor.raw_data(), value);
  return tensor;
}

Tensor constant_view(const Operator& op, const Tensor& input) {
  const std::optional<View> view = view_of(op, input.info());
  return view ? view_of(input, *view) : constant_view(op, input.clone());
}

Tensor without_broadcast(const Tensor& tensor) {
  TensorInfo info = tensor.info();
  for (int axis = 0; axis < info.rank(); ++axis) {
    if (info.strides[axis] == 0) info.shape[axis] = std::min<int64_t>(info.shape[axis], 1);
  }
  return view_of(tensor, {info});
}

std::pair<View, View> copy_views(const Operator& op, const TensorInfo& input,
                                 const TensorInfo& output) {
  if (std::holds_alternative<Reshape>(op))
    return {{input}, {reshaped(output, input.shape).value()}};
  return {is_view(op) ? view_of(op, input).value() : View{input}, {output}};
}

ElementBytes fill_value(const std::optional<Scalar>& value, const TensorInfo& info) {
  ElementBytes bytes{};
  const auto encode = [&](auto number) {
    require(holds(info.type, number), "{} cannot hold the value {}", info.type, number);
    store_as(info.type, bytes.data(), number);
  };
  const int64_t zero = info.quantization ? info.quantization->zero_point : 0;
  std::visit(encode, value.value_or(zero));
  return bytes;
}

Padding padding_of(const Pad& op, TensorInfo input) {
  require(op.amounts.size() <= max_rank, "it pads {} axes, but a tensor may have at most {}",
          op.amounts.size(), max_rank);
  const int padded_axes = static_cast<int>(op.amounts.size());
  while (input.rank() < padded_axes) {
    input.shape.insert(0, 1);
    input.strides.insert(0, 0);
  }
  Padding padding{{input}, Dims::filled(input.rank(), 0), Dims::filled(input.rank(), 0)};
  for (int i = 0; i < padded_axes; ++i) {
    const int axis = input.rank() - padded_axes + i;
    const auto [before, after] = op.amounts[i];
    const int64_t size = input.shape[axis];
    require(checked_add(checked_add(size, before), after) >= 0,
            "the amounts ({}, {}) remove more than the {} elements of axis {}", before, after, size,
            axis);
    // A crop that is longer than the axis eats into the padding at the other end.
    const int64_t start = std::clamp<int64_t>(checked_multiply(before, -1), 0, size);
    const int64_t stop = std::clamp<int64_t>(checked_add(size, after), start, size);
    const int64_t added = size + before + after - (stop - start);
    const View kept = sliced(padding.kept.info, axis, start, stop);
    padding.kept = {kept.info, padding.kept.offset + kept.offset};
    padding.before[axis] = std::clamp<int64_t>(before, 0, added);
    padding.after[axis] = added - padding.before[axis];
    require(op.mode == Pad::Mode::constant || stop > start || added == 0,
            "axis {} has no elements to repeat: pad it with a constant", axis);
  }
  return padding;
}

int64_t pad_source(Pad::Mode mode, int64_t position, int64_t size) {
  if (position >= 0 && position < size) return position;
  if (mode == Pad::Mode::edge || size == 1) return position < 0 ? 0 : size - 1;
  if (mode == Pad::Mode::wrap) return modulo(position, size);
  const int64_t repeat = mode == Pad::Mode::symmetric ? 1 : 0;
  const int64_t period = 2 * (size - 1 + repeat);
  const int64_t phase = modulo(position, period);
  return phase < size ? phase : period - repeat - phase;
}

std::optional<Requantization> requantization(const TensorInfo& from, const TensorInfo& to) {
  if (!from.quantization || !to.quantization || from.quantization == to.quantization) {
    return std::nullopt;
  }
  // Kept finite, because zero times infinity is NaN.
  const float multiplier = std::min(from.quantization->scale / to.quantization->scale, FLT_MAX);
  return Requantization{from.quantization->zero_point, multiplier, to.quantization->zero_point};
}

TensorInfo output_of(const Copy& /*op*/, Infos inputs) {
  expect_count(inputs, 1, 1);
  return inputs[0];
}

TensorInfo output_of(const Fill& op, Infos inputs) {
  expect_count(inputs, 0, 0);
  const TensorInfo output = with_strides(op.like);
  fill_value(op.value, output);
  return output;
}

TensorInfo output_of(const Pad& op, Infos inputs) {
  expect_count(inputs, 1, 1);
  require(op.mode == Pad::Mode::constant || !op.value, "only the constant mode takes a value");
  fill_value(op.value, inputs[0]);
  const Padding padding = padding_of(op, inputs[0]);
  TensorInfo output = padding.kept.info;
  for (int axis = 0; axis < output.rank(); ++axis) {
    output.shape[axis] += padding.before[axis] + padding.after[axis];
  }
  return output;
}

TensorInfo output_of(const Concat& op, Infos inputs) {
  require(!inputs.empty(), "it needs at least one input");
  TensorInfo output = inputs[0];
  const int axis = normalize_axis(op.axis, output.rank());
  for (const TensorInfo& input : inputs.subspan(1)) {
    require(input.type == output.type, "the inputs must have one type, but are {} and {}",
            output.type, input.type);
    require(input.quantization.has_value() == output.quantization.has_value(),
            "either all inputs must be quantised, or none");
    Dims others = input.shape;
    if (input.rank() == output.rank()) others[axis] = output.shape[axis];
    require(others == output.shape, "{} and {} may differ along axis {} only", inputs[0].shape,
            input.shape, axis);
    output.shape[axis] = checked_add(output.shape[axis], input.shape[axis]);
  }
  return output;
}

TensorInfo output_of(const Reshape& op, Infos inputs) {
  expect_count(inputs, 1, 1);
  return reshaped(dense(inputs[0]), op.shape).value();
}

TensorInfo output_of(const Transpose& op, Infos inputs) {
  expect_count(inputs, 1, 1);
  return transposed(inputs[0], op.order);
}

TensorInfo output_of(const Slice& op, Infos inputs) {
  expect_count(inputs, 1, 1);
  return sliced(inputs[0], op.axis, op.start, op.stop, op.step).info;
}

TensorInfo output_of(const Expand& op, Infos inputs) {
  expect_count(inputs, 1, 1);
  return broadcast_to(inputs[0], op.shape);
}

TensorInfo output_of(const Reinterpret& op, Infos inputs) {
  expect_count(inputs, 1, 1);
  return with_strides(view_of(op, inputs[0]).value().info);
}

}  // namespace tilewise
