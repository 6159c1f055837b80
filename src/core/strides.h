// The arithmetic of strided views. Unless it says otherwise, a function needs strides filled in.
#pragma once

#include <tilewise/tensor.h>

#include <optional>

namespace tilewise {

using detail::View;

/// Checks the description, and fills in its strides if it has none.
TensorInfo with_strides(TensorInfo info);

/// `info` with no gaps, and its axes lying in `order`, outermost first. It needs no strides.
TensorInfo in_order(TensorInfo info, const Dims& order);

/// `info` row-major. It needs no strides.
TensorInfo dense(const TensorInfo& info);
/// The same, in place.
void make_dense(TensorInfo& info);

/// `info` row-major but for `axis`, which is innermost. It needs no strides.
TensorInfo with_innermost(TensorInfo info, int axis);

/// The axes as they lie in memory, outermost first.
Dims memory_order(const TensorInfo& info);

/// Whether the two have every element at the same offset. Axes of size 1 play no part.
bool same_layout(const TensorInfo& a, const TensorInfo& b);

/// True if each axis steps over all that lies inside it, as in any view of a dense tensor.
bool has_distinct_elements(const TensorInfo& info);

/// The offsets of the lowest element, and of one past the highest.
struct Footprint {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};
Footprint footprint_of(const TensorInfo& info);

/// The elements that it spans or, if that is more, those of a dense copy.
inline int64_t reach_of(const TensorInfo& info) {
  return std::max(footprint_of(info).size(), info.elements());
}

/// The footprint in bytes.
struct Bytes {
  int64_t begin = 0;
  size_t size = 0;
};
Bytes bytes_spanned(const TensorInfo& info);

inline int64_t bytes_of(const TensorInfo& info) { return info.elements() * size_of(info.type); }

inline int64_t offset_of(const Dims& index, const Dims& strides) {
  int64_t offset = 0;
  for (int axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

/// The product of the sizes of the axes [first, last).
int64_t product(const Dims& shape, int first, int last);

/// 0, 1, ..., rank - 1.
Dims all_axes(int rank);

/// Counts a negative axis from the end. Throws if it is out of range.
int normalize_axis(int64_t axis, int rank);

/// The shape that both broadcast to, by NumPy's rules. Throws if there is none.
Dims broadcast_shapes(const Dims& a, const Dims& b);

/// A view, and how many elements its first lies beyond that of the tensor it views.
struct detail::View {
  TensorInfo info;
  int64_t offset = 0;
};

/// That view of a tensor, on whatever device. It keeps the memory alive.
Tensor view_of(const Tensor& tensor, const View& view);

// These throw if the arguments do not suit the tensor.
View sliced(const TensorInfo& info, int64_t axis, int64_t start, int64_t stop, int64_t step = 1);
TensorInfo transposed(const TensorInfo& info, const Dims& order);
TensorInfo broadcast_to(const TensorInfo& info, const Dims& shape);
/// Nothing, if no strides can express it. One size may be -1.
std::optional<TensorInfo> reshaped(const TensorInfo& info, const Dims& shape);

}  // namespace tilewise
