#pragma once

#include <tilewise/tensor.h>

namespace tilewise {

/// The plain copy between two layouts of one type and shape, for memory of any alignment.
void copy_elements(const TensorInfo& from, const void* source, const TensorInfo& to, void* target);
/// The same between two tensors on the host.
inline void copy_elements(const Tensor& from, const Tensor& to) {
  copy_elements(from.info(), from.raw_data(), to.info(), to.raw_data());
}

/// Whether the address is a multiple of the element size, as the fast paths need.
bool is_aligned(const Tensor& tensor);

}  // namespace tilewise
