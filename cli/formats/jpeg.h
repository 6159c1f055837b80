#pragma once

#include <tilewise/tensor.h>

#include <string_view>

namespace tilewise::cli {

bool is_jpeg(std::string_view contents);

/// decode_image() for a JPEG file.
Tensor decode_jpeg(std::string_view contents);

}  // namespace tilewise::cli
