#pragma once

#include <tilewise/operators.h>

namespace tilewise {

/// `shape` with size 1 along the axes that are reduced.
Dims kept_shape(const Reduce& op, Dims shape);

/// The output of a reduction as a view with the input's axes, and stride 0 along those reduced.
TensorInfo spread_over_input(const Reduce& op, TensorInfo output, const Dims& input_shape);

}  // namespace tilewise
