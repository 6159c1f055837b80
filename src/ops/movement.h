// The meaning of the operators that move data, shared by all that implement them.
#pragma once

#include <tilewise/operators.h>

#include <array>
#include <optional>
#include <utility>

#include "core/strides.h"
#include "ops/traits.h"

namespace tilewise {

/// The output of a view operator, in terms of its input. Only a Reshape may have none.
std::optional<View> view_of(const Operator& op, const TensorInfo& input);

/// The same of a tensor on the host, through a copy where there is none.
Tensor constant_view(const Operator& op, const Tensor& input);
/// A view with a size of 1 wherever the stride is 0.
Tensor without_broadcast(const Tensor& tensor);

/// A constant with no axes.
Tensor scalar_tensor(DType type, double value);

/// The views of the input and of the output, of one shape, between which a Copy or a view
/// operator copies. The output of a Reshape must be dense.
std::pair<View, View> copy_views(const Operator& op, const TensorInfo& input,
                                 const TensorInfo& output);

/// An element as it lies in memory, in the first bytes.
using ElementBytes = std::array<std::byte, 8>;

/// The value for a Fill or Pad of that tensor. Throws if the type cannot hold it.
ElementBytes fill_value(const std::optional<Scalar>& value, const TensorInfo& info);

/// A Pad, with one entry for each axis of the output, and no negative amount.
struct Padding {
  View kept;  ///< the input after cropping, which becomes the interior of the output
  Dims before;
  Dims after;
};
Padding padding_of(const Pad& op, TensorInfo input);

/// The element of an axis of `size` that a mode other than constant puts at `position`, which is
/// counted from the first element and may lie outside.
int64_t pad_source(Pad::Mode mode, int64_t position, int64_t size);

/// q -> saturate(round_to_even(float(q - from_zero) * multiplier) + to_zero), all in f32.
struct Requantization {
  int32_t from_zero = 0;
  float multiplier = 1;
  int32_t to_zero = 0;
};

/// Nothing, if elements go from the one to the other as they are.
std::optional<Requantization> requantization(const TensorInfo& from, const TensorInfo& to);

}  // namespace tilewise
