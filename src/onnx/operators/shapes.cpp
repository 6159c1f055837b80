// Constants, and the operators that read or change a shape and nothing else.
#include <algorithm>
#include <cmath>

#include "core/element.h"
#include "core/fail.h"
#include "core/strides.h"
#include "onnx/operators/formulas.h"
#include "onnx/operators/operators.h"
#include "onnx/reader/scope.h"

namespace tilewise::onnx {
namespace {

template <typename T>
Tensor vector_of(const std::vector<T>& values) {
  return Tensor::from({std::ssize(values)}, values);
}

Tensor constant_value(NodeReader& node) {
  if (const auto tensor = node.tensor("value")) return *tensor;
  if (const auto value = node.find<int64_t>("value_int"))
    return Tensor::from<int64_t>({}, {*value});
  if (const auto value = node.find<float>("value_float")) return Tensor::from<float>({}, {*value});
  if (const auto values = node.find<Integers>("value_ints")) return vector_of(*values);
  if (const auto values = node.find<std::vector<double>>("value_floats")) {
    return vector_of(std::vector<float>(values->begin(), values->end()));
  }
  node.expect_all_read();
  fail("it has no value");
}

Lowering constant(NodeReader& node) {
  const std::optional<TensorProto> tensor = node.find<TensorProto>("value");
  if (tensor && find_four_bit_dtype(tensor->data_type)) {
    node.node().inputs = {node.scope().define("")};
    node.scope().add_four_bit_constant(*tensor, node.node().inputs[0]);
    node.mark_as_identity();
    return {};
  }
  return [value = constant_value(node)](Tracer& t) { return t.constant(value); };
}

Lowering constant_of_shape(NodeReader& node) {
  const Tensor value = node.tensor("value").value_or(Tensor::from<float>({}, {0})).reshape({});
  const IntegersParameter shape = node.parameter("shape", 0);
  return [=](Tracer& t) { return t.constant(value).expand(Dims(shape.get(t))); };
}

Lowering eye_like(NodeReader& node) {
  node.reads_only_shapes();
  const int64_t code = node.integer("dtype", 0);
  const DType type = code != 0 ? dtype_from(code) : DType::f32;
  const int64_t diagonal = std::clamp(node.integer("k", 0), -longest_range, longest_range);
  return [=](Tracer& t) {
    const Term x = t.input(0);
    require(x.rank() == 2, "the input must be a matrix, not {}", x.shape());
    const int64_t columns = x.size(1);
    const int64_t top = std::max<int64_t>(-diagonal, 0);
    const int64_t length = std::min(x.size(0), columns - diagonal) - top;
    const Term zeros = t.scalar(code != 0 ? type : x.type(), 0).expand({x.elements()});
    if (length <= 0) return zeros.reshape(x.shape());
    const Term rows = counted(t, length) + static_cast<double>(top);
    const Term places = rows * static_cast<double>(columns + 1) + static_cast<double>(diagonal);
    return t.emit(ScatterElements{}, {zeros, places, zeros.number(1).expand({length})})
        .reshape(x.shape());
  };
}

/// The steps that it takes from the start to reach or pass the limit.
double steps_between(double start, double limit, double delta) {
  return std::max(std::ceil((limit - start) / delta), 0.0);
}

/// Exact for any count that is allowed: the distance between two int64 always fits in a uint64.
double steps_between(int64_t start, int64_t limit, int64_t delta) {
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  const auto distance = [](int64_t a, int64_t b) {
    return static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b));
  };
  const uint64_t count = (distance(start, limit) - 1) / distance(0, delta) + 1;
  return static_cast<double>(count);
}

/// T is double or int64_t.
template <typename T>
Tensor range_tensor(Tracer& t) {
  const T start = std::get<T>(only_value(t.input(0), "start"));
  const T limit = std::get<T>(only_value(t.input(1), "limit"));
  const T delta = std::get<T>(only_value(t.input(2), "delta"));
  require(delta != 0, "delta must not be 0");
  const double count = steps_between(start, limit, delta);
  require_supported(count <= longest_range, "it would have {} elements, but may have at most {}",
                    count, longest_range);
  const DType type = t.input(0).type();
  Tensor values({type, {static_cast<int64_t>(count)}});
  // A product may wrap around on the way to a value that is in range.
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  for (int64_t i = 0; i < values.shape()[0]; ++i) {
    const Wrapping offset = static_cast<Wrapping>(i) * static_cast<Wrapping>(delta);
    store_as(type, static_cast<std::byte*>(values.raw_data()) + i * size_of(type),
             static_cast<Wrapping>(start) + offset);
  }
  return values;
}

Lowering range(NodeReader& node) {
  node.ignore("stash_type");  // floats are counted in float64
  for (const size_t input : {0, 1, 2}) node.needs_elements(input);
  return [](Tracer& t) {
    const DType type = t.input(0).type();
    require(t.input(1).type() == type && t.input(2).type() == type,
            "start, limit and delta must have one type");
    require(type != DType::boolean && type != DType::u64, "it is not defined for {}", type);
    return t.constant(is_float(type) ? range_tensor<double>(t) : range_tensor<int64_t>(t));
  };
}

Lowering shape_of(NodeReader& node) {
  node.reads_only_shapes();
  const int64_t start = node.integer("start", 0);
  const int64_t end = node.integer("end", INT64_MAX);
  if (start == 0 && end == INT64_MAX)
    node.scope().mark_shape(node.node().outputs[0], node.node().inputs[0]);
  return [=](Tracer& t) {
    const Dims& shape = t.input(0).shape();
    const Tensor sizes({DType::i64, {shape.size()}});
    std::ranges::copy(shape, sizes.data<int64_t>());
    return t.constant(sizes.slice(0, start, end));
  };
}

Lowering element_count(NodeReader& node) {
  node.reads_only_shapes();
  return [](Tracer& t) { return t.constant(Tensor::from<int64_t>({}, {t.input(0).elements()})); };
}

Lowering reshape_to(NodeReader& node) {
  const IntegersParameter target = node.parameter("shape", 1, 5);
  const bool zero_copies = !node.flag("allowzero");
  return [=](Tracer& t) {
    const Dims& old = t.input(0).shape();
    Dims shape(target.get(t));
    for (int axis = 0; axis < shape.size() && zero_copies; ++axis) {
      if (shape[axis] != 0) continue;
      require(axis < old.size(), "the input {} has no axis {} for a 0 to copy", old, axis);
      shape[axis] = old[axis];
    }
    return t.input(0).reshape(shape);
  };
}

Lowering flatten(NodeReader& node) {
  return [given = node.axis(1)](Tracer& t) {
    const Dims& shape = t.input(0).shape();
    const int axis = given == shape.size() ? given : normalize_axis(given, shape.size());
    return t.input(0).reshape({product(shape, 0, axis), product(shape, axis, shape.size())});
  };
}

Integers sorted_axes(Integers axes, int rank) {
  for (int64_t& axis : axes) axis = normalize_axis(axis, rank);
  std::sort(axes.begin(), axes.end());
  return axes;
}

Lowering squeeze(NodeReader& node) {
  return [parameter = node.parameter("axes", 1, 13)](Tracer& t) {
    const Dims& old = t.input(0).shape();
    const Integers axes = sorted_axes(parameter.find(t).value_or(Integers{}), old.size());
    Dims shape;
    for (int axis = 0; axis < old.size(); ++axis) {
      const bool listed = std::binary_search(axes.begin(), axes.end(), axis);
      require(!listed || old[axis] == 1, "axis {} of {} does not have size 1", axis, old);
      if (axes.empty() ? old[axis] != 1 : !listed) shape.push_back(old[axis]);
    }
    return t.input(0).reshape(shape);
  };
}

Lowering unsqueeze(NodeReader& node) {
  return [parameter = node.parameter("axes", 1, 13)](Tracer& t) {
    Dims shape = t.input(0).shape();
    const Integers axes = parameter.get(t);
    const Integers sorted = sorted_axes(axes, shape.size() + Dims(axes).size());
    require(std::ranges::adjacent_find(sorted) == sorted.end(), "an axis is listed twice");
    for (const int64_t axis : sorted) shape.insert(static_cast<int>(axis), 1);
    return t.input(0).reshape(shape);
  };
}

Lowering transpose(NodeReader& node) {
  if (const auto order = node.find<Integers>("perm")) return apply(Transpose{Dims(*order)});
  return [](Tracer& t) {
    Dims reversed = all_axes(t.input(0).rank());
    std::reverse(reversed.begin(), reversed.end());
    return t.input(0).transpose(reversed);
  };
}

Lowering expand(NodeReader& node) {
  return [shape = node.parameter("shape", 1)](Tracer& t) {
    return t.input(0).expand(Dims(shape.get(t)));
  };
}

}  // namespace

OperatorTable shape_operators() {
  static constexpr OperatorRow rows[] = {
      {"Constant", 0, 0, constant},   {"ConstantOfShape", 1, 1, constant_of_shape},
      {"Expand", 2, 2, expand},       {"EyeLike", 1, 1, eye_like},
      {"Flatten", 1, 1, flatten},     {"Range", 3, 3, range},
      {"Reshape", 1, 2, reshape_to},  {"Shape", 1, 1, shape_of},
      {"Size", 1, 1, element_count},  {"Squeeze", 1, 2, squeeze},
      {"Transpose", 1, 1, transpose}, {"Unsqueeze", 1, 2, unsqueeze},
  };
  return rows;
}

}  // namespace tilewise::onnx
