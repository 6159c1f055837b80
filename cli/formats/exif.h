#pragma once

#include <tilewise/tensor.h>

#include <string_view>

namespace tilewise::cli {

/// How a block of EXIF data starts.
inline constexpr std::string_view exif_signature{"Exif\0\0", 6};

/// A view of `image` the right way up. Data that is empty or damaged leaves it as it is.
Tensor turn_upright(Tensor image, std::string_view exif);

}  // namespace tilewise::cli
