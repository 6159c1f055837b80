#pragma once

#include <tilewise/tensor.h>

namespace tilewise {

/// The plain copy between two layouts of one type and shape, for memory of any alignment.
void copy_elements(const TensorInfo& from, const void* source, const TensorInfo& to, void* target);

/// Whether the address is a multiple of the element size, as the fast paths need.
bool is_aligned(const Tensor& tensor);

}  // namespace tilewise
