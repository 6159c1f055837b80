#pragma once

#include <tilewise/tensor.h>

#include <string_view>

namespace tilewise::cli {

bool is_png(std::string_view contents);

/// decode_image() for a PNG file.
Tensor decode_png(std::string_view contents);

}  // namespace tilewise::cli
