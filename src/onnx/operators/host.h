// For operators that are plain loops on the host, between two segments of a network. Such a node is
// never folded or shared with a twin, and its outputs may have any size.
#pragma once

#include <vector>

#include "core/element.h"
#include "core/memory_limit.h"
#include "core/strides.h"
#include "onnx/reader/node_reader.h"

namespace tilewise::onnx {

/// Makes `compute` the node's work. The recipe that it returns is empty.
inline Lowering on_host(NodeReader& node, std::function<Data(const Data& inputs)> compute) {
  node.node().execute = [compute = std::move(compute)](const Data& inputs, BodyRunner&) {
    return compute(inputs);
  };
  return {};
}

/// A zero for each element of that shape. Throws if they would pass the memory limit.
template <typename T>
std::vector<T> zeros_for(const Dims& shape) {
  const int64_t count = with_strides({.shape = shape}).elements();
  MemoryLimit::expect_room(count * static_cast<int64_t>(sizeof(T)));
  return std::vector<T>(count);
}

/// The elements in row-major order, from any device. T is float, double, int64_t or uint64_t.
template <typename T>
std::vector<T> elements_of(const Tensor& tensor) {
  if (tensor.type() == dtype_of<T>()) return tensor.to_host().to_vector<T>();
  using Wide = std::conditional_t<std::is_floating_point_v<T>, double, T>;
  std::vector<T> values = zeros_for<T>(tensor.shape());
  const Tensor row_major = tensor.info().is_dense() ? tensor.to_host() : tensor.to_host().clone();
  const auto* next = static_cast<const std::byte*>(row_major.raw_data());
  if constexpr (std::is_floating_point_v<T>) {
    if (tensor.type() == DType::f32) {
      for (size_t i = 0; i < values.size(); ++i) values[i] = load<float>(next + i * sizeof(float));
      return values;
    }
  }
  for (T& value : values) {
    value = static_cast<T>(load_as<Wide>(tensor.type(), next));
    next += size_of(tensor.type());
  }
  return values;
}

/// A new tensor with `element(i)` at each row-major position i, which it calls in order.
template <typename Element>
Tensor generated(DType type, const Dims& shape, Element element) {
  using T = decltype(element(int64_t{}));
  using Wide = std::conditional_t<std::is_floating_point_v<T>, double, T>;
  Tensor tensor({type, shape});
  auto* bytes = static_cast<std::byte*>(tensor.raw_data());
  const int64_t count = tensor.info().elements();
  const int64_t size = size_of(type);
  for (int64_t i = 0; i < count; ++i) {
    if (type == DType::f32) {
      store(bytes + i * size, static_cast<float>(element(i)));
    } else {
      store_as<Wide>(type, bytes + i * size, element(i));
    }
  }
  return tensor;
}

template <typename T>
Tensor tensor_with(DType type, const Dims& shape, const std::vector<T>& values) {
  return generated(type, shape, [&](int64_t i) { return values[i]; });
}

}  // namespace tilewise::onnx
