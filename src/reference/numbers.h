// How the reference holds numbers: as double, int64_t or uint64_t, whichever has room for the type.
// That is up to eight times a tensor's size, so an operator that meets each element just once takes
// it from where it lies, and puts each result straight in its place.
#pragma once

#include <tilewise/operators.h>

#include <vector>

#include "core/element.h"
#include "core/loop_nest.h"
#include "core/memory_limit.h"
#include "core/strides.h"

namespace tilewise::reference {

inline std::byte* address_of(const Tensor& tensor, const Dims& index) {
  const int64_t offset = offset_of(index, tensor.strides());
  return static_cast<std::byte*>(tensor.raw_data()) + offset * size_of(tensor.type());
}

template <typename T = double>
T number_at(const Tensor& tensor, const Dims& index) {
  return load_as<T>(tensor.type(), address_of(tensor, index));
}

double apply_function(const Unary& op, double x);

/// Applies the activation to a number, and rounds that into the tensor.
template <typename T>
void put_number(const Tensor& tensor, const Dims& index, T value, const Unary& activation = {});

/// Does so with `number(index)` for each index, in row-major order.
template <typename Number>
void write_each(const Tensor& tensor, const Unary& activation, const Number& number) {
  for_each_index(tensor.shape(),
                 [&](const Dims& index) { put_number(tensor, index, number(index), activation); });
}

inline Tensor broadcast_view(const Tensor& tensor, const Dims& shape) {
  return view_of(tensor, {broadcast_to(tensor.info(), shape)});
}

inline std::vector<TensorInfo> infos_of(std::span<const Tensor> tensors) {
  std::vector<TensorInfo> infos;
  for (const Tensor& tensor : tensors) infos.push_back(tensor.info());
  return infos;
}

/// A view in which that axis has changed places with the last.
inline Tensor with_axis_last(const Tensor& tensor, int axis) {
  Dims order = all_axes(tensor.info().rank());
  std::swap(order[normalize_axis(axis, order.size())], order[order.size() - 1]);
  return tensor.transpose(order);
}

/// An empty vector with room for `count` values. Throws if they would pass the memory limit.
template <typename T = double>
std::vector<T> room_for(int64_t count) {
  MemoryLimit::expect_room(count * static_cast<int64_t>(sizeof(T)));
  std::vector<T> values;
  values.reserve(count);
  return values;
}

/// The elements in row-major order. Throws likewise.
template <typename T = double>
std::vector<T> read(const Tensor& tensor);

/// The same, after broadcasting to `shape`.
template <typename T = double>
std::vector<T> read(const Tensor& tensor, const Dims& shape) {
  return read<T>(broadcast_view(tensor, shape));
}

/// The optional input at `index`, or `count` zeros.
template <typename T = double>
std::vector<T> read_or_zeros(std::span<const Tensor> inputs, size_t index, int64_t count) {
  if (index < inputs.size()) return read<T>(inputs[index]);
  std::vector<T> zeros = room_for<T>(count);
  zeros.resize(count);
  return zeros;
}

/// Applies the activation to row-major values, and rounds them into the tensor.
template <typename T>
void write(const std::vector<T>& values, const Tensor& tensor, const Unary& activation = {}) {
  const T* next = values.data();
  write_each(tensor, activation, [&](const Dims& /*index*/) { return *next++; });
}

/// Calls `visit` with a zero of the C++ type that holds the numbers of `type`.
template <typename Visit>
void with_number_type(DType type, const Visit& visit) {
  if (is_float(type)) return visit(double{});
  if (type == DType::u64) return visit(uint64_t{});
  return visit(int64_t{});
}

template <typename T>
T combine(Binary::Function function, T a, T b);

}  // namespace tilewise::reference
