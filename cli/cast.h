#pragma once

#include <tilewise/tensor.h>

namespace tilewise::cli {

/// `tensor` with elements of another type, by the rules of Cast.
Tensor cast(const Tensor& tensor, DType type);

bool is_float(DType type);

}  // namespace tilewise::cli
