#include "core/strides.h"

#include <cmath>
#include <cstdlib>

#include "core/arithmetic.h"
#include "core/element.h"

namespace tilewise {
namespace {

void check_quantization(const Quantization& quantization, DType type) {
  require(is_integer(type) && size_of(type) <= 2,
          "only 8- and 16-bit integers can be quantised, not {}", type);
  require(std::isnormal(quantization.scale) && quantization.scale > 0,
          "a quantisation's scale must be positive and finite, and no denormal, not {}",
          quantization.scale);
  const IntegerRange range = range_of(type);
  require(quantization.zero_point >= range.lowest &&
              quantization.zero_point <= static_cast<int64_t>(range.highest),
          "the zero point {} is out of the range of {}", quantization.zero_point, type);
}

/// `shape` with its -1 worked out.
Dims complete_shape(const TensorInfo& info, Dims shape) {
  const Dims asked = shape;
  if (int64_t* unknown = std::find(shape.begin(), shape.end(), -1); unknown != shape.end()) {
    require(std::count(shape.begin(), shape.end(), -1) == 1, "the shape {} has more than one -1",
            asked);
    *unknown = 1;
    const int64_t rest = TensorInfo{.shape = shape}.elements();
    require(rest > 0, "the -1 in {} could be any size", asked);
    *unknown = info.elements() / rest;
  }
  require(TensorInfo{.shape = shape}.elements() == info.elements(),
          "cannot reshape {} to {}: the numbers of elements differ", info.shape, asked);
  return shape;
}

}  // namespace

TensorInfo with_strides(TensorInfo info) {
  require(info.type <= DType::bf16, "there is no element type {}", static_cast<int>(info.type));
  if (info.quantization) check_quantization(*info.quantization, info.type);
  if (info.strides.empty()) return dense(info);
  require(info.strides.size() == info.rank(), "the shape {} cannot have the strides {}", info.shape,
          info.strides);
  checked_multiply(footprint_of(info).size(), size_of(info.type));
  return info;
}

TensorInfo in_order(TensorInfo info, const Dims& order) {
  info.elements();  // throws if the strides would overflow
  info.strides = info.shape;
  int64_t stride = 1;
  for (int i = order.size() - 1; i >= 0; --i) {
    const int axis = static_cast<int>(order[i]);
    info.strides[axis] = stride;
    stride *= std::max<int64_t>(info.shape[axis], 1);
  }
  return info;
}

TensorInfo dense(const TensorInfo& info) {
  TensorInfo result{info.type, info.shape, info.shape, info.quantization};
  make_dense(result);
  return result;
}

void make_dense(TensorInfo& info) {
  info.elements();  // throws if the strides would overflow
  if (info.strides.size() != info.rank()) info.strides = info.shape;
  int64_t stride = 1;
  for (int axis = info.rank() - 1; axis >= 0; --axis) {
    info.strides[axis] = stride;
    stride *= std::max<int64_t>(info.shape[axis], 1);
  }
}

TensorInfo with_innermost(TensorInfo info, int axis) {
  Dims order = all_axes(info.rank());
  order.erase(axis);
  order.push_back(axis);
  return in_order(info, order);
}

Dims memory_order(const TensorInfo& info) {
  // An axis of size 1 has the same stride as the axis just outside it, so it loses the tie.
  const auto key = [&](int axis) {
    return std::pair(std::abs(info.strides[axis]), info.shape[axis] > 1);
  };
  Dims order;
  for (int axis = 0; axis < info.rank(); ++axis) {
    int place = order.size();
    while (place > 0 && key(static_cast<int>(order[place - 1])) < key(axis)) --place;
    order.insert(place, axis);
  }
  return order;
}

bool same_layout(const TensorInfo& a, const TensorInfo& b) {
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return a.elements() == 0;
  }
  return true;
}

bool has_distinct_elements(const TensorInfo& info) {
  int64_t inner = 0;
  const Dims order = memory_order(info);
  for (int i = order.size() - 1; i >= 0; --i) {
    const int axis = static_cast<int>(order[i]);
    if (info.shape[axis] == 1) continue;
    const int64_t stride = std::abs(info.strides[axis]);
    if (stride <= inner) return info.elements() == 0;
    inner += stride * (info.shape[axis] - 1);
  }
  return true;
}

Footprint footprint_of(const TensorInfo& info) {
  if (info.elements() == 0) return {};
  Footprint footprint{0, 1};
  for (int axis = 0; axis < info.rank(); ++axis) {
    const int64_t reach = checked_multiply(info.shape[axis] - 1, info.strides[axis]);
    int64_t& side = reach < 0 ? footprint.begin : footprint.end;
    side = checked_add(side, reach);
  }
  checked_add(footprint.end, checked_multiply(footprint.begin, -1));
  return footprint;
}

Bytes bytes_spanned(const TensorInfo& info) {
  const Footprint footprint = footprint_of(info);
  const int64_t element = size_of(info.type);
  return {footprint.begin * element, static_cast<size_t>(footprint.size() * element)};
}

int64_t product(const Dims& shape, int first, int last) {
  int64_t result = 1;
  for (int axis = first; axis < last; ++axis) result *= shape[axis];
  return result;
}

Dims all_axes(int rank) {
  Dims axes = Dims::filled(rank, 0);
  for (int axis = 0; axis < rank; ++axis) axes[axis] = axis;
  return axes;
}

int normalize_axis(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for a tensor of {} axes", axis,
          rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Dims broadcast_shapes(const Dims& a, const Dims& b) {
  Dims shape = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  for (int axis = 0; axis < shorter.size(); ++axis) {
    int64_t& size = shape[axis + shape.size() - shorter.size()];
    require(size == shorter[axis] || size == 1 || shorter[axis] == 1,
            "the shapes {} and {} do not broadcast", a, b);
    if (size == 1) size = shorter[axis];
  }
  return shape;
}

View sliced(const TensorInfo& info, int64_t axis, int64_t start, int64_t stop, int64_t step) {
  require(step != 0, "a slice's step cannot be 0");
  const int along = normalize_axis(axis, info.rank());
  const int64_t size = info.shape[along];
  const auto place = [&](int64_t index) {
    const int64_t lowest = step > 0 ? 0 : -1;
    return std::clamp(index < 0 ? index + size : index, lowest, lowest + size);
  };
  const int64_t distance = step > 0 ? place(stop) - place(start) : place(start) - place(stop);
  const int64_t leap = std::abs(std::clamp(step, -size - 1, size + 1));
  const int64_t count = std::max<int64_t>(ceil_div(distance, leap), 0);
  View view{info, count > 0 ? place(start) * info.strides[along] : 0};
  view.info.shape[along] = count;
  if (count > 1) view.info.strides[along] *= step;
  return view;
}

TensorInfo transposed(const TensorInfo& info, const Dims& order) {
  const Dims axes = all_axes(info.rank());
  require(std::is_permutation(order.begin(), order.end(), axes.begin(), axes.end()),
          "{} is not an order of the {} axes of {}", order, info.rank(), info.shape);
  TensorInfo result = info;
  for (int axis = 0; axis < info.rank(); ++axis) {
    result.shape[axis] = info.shape[static_cast<int>(order[axis])];
    result.strides[axis] = info.strides[static_cast<int>(order[axis])];
  }
  return result;
}

TensorInfo broadcast_to(const TensorInfo& info, const Dims& shape) {
  TensorInfo result = info;
  result.shape = broadcast_shapes(info.shape, shape);
  result.strides = Dims::filled(result.rank(), 0);
  for (int axis = 0; axis < info.rank(); ++axis) {
    const int target = axis + result.rank() - info.rank();
    if (info.shape[axis] == result.shape[target]) result.strides[target] = info.strides[axis];
  }
  return result;
}

std::optional<TensorInfo> reshaped(const TensorInfo& info, const Dims& shape) {
  TensorInfo result = info;
  result.shape = complete_shape(info, shape);
  make_dense(result);
  if (info.elements() == 0) return result;
  // From the last axis to the first, each new axis takes its elements from a run of old axes that
  // are evenly spaced in memory.
  int old_axis = info.rank();
  int64_t run = 1;
  int64_t stride = 1;
  for (int axis = result.rank() - 1; axis >= 0; --axis) {
    const int64_t size = result.shape[axis];
    while (run % size != 0) {
      --old_axis;
      if (info.shape[old_axis] == 1) continue;
      if (run == 1) stride = info.strides[old_axis];
      if (info.strides[old_axis] != stride * run) return std::nullopt;
      run *= info.shape[old_axis];
    }
    result.strides[axis] = stride;
    stride *= size;
    run /= size;
  }
  return result;
}

}  // namespace tilewise
