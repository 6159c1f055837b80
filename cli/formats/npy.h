// NumPy's .npy format.
#pragma once

#include <tilewise/tensor.h>

#include <string>
#include <string_view>

namespace tilewise::cli {

bool is_npy(std::string_view contents);

/// Reads versions 1 to 3, in either byte order, and in C or Fortran order. Throws Error if the
/// file is damaged, or its elements are of a type that no tensor has.
Tensor decode_npy(std::string_view contents);

/// What comes before the elements in the file of a dense, row-major tensor.
std::string npy_header(const TensorInfo& info);

}  // namespace tilewise::cli
