// The choice of the axis that an operator along another axis lays its vectors across.
#pragma once

#include <tilewise/tensor.h>

#include <optional>

namespace tilewise::cpu {

/// A contiguous run of fewer elements is not worth a loop, and the tensor is better transposed.
inline constexpr int64_t shortest_vector_run = 8;

/// The contiguous axis if that is long enough, and otherwise the longest, but never `excluded`.
/// Nothing, if the others all have a size of 1.
inline std::optional<int> vector_axis_beside(const TensorInfo& info, int excluded) {
  std::optional<int> longest;
  for (int axis = 0; axis < info.rank(); ++axis) {
    if (axis == excluded || info.shape[axis] == 1) continue;
    if (info.strides[axis] == 1 && info.shape[axis] >= shortest_vector_run) return axis;
    if (!longest || info.shape[axis] >= info.shape[*longest]) longest = axis;
  }
  return longest;
}

}  // namespace tilewise::cpu
