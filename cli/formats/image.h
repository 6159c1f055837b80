// An image is a uint8 or uint16 tensor [height,width,3] of red, green and blue, with any strides.
#pragma once

#include <tilewise/tensor.h>

#include <cstdint>
#include <string_view>

namespace tilewise::cli {

bool is_image(std::string_view contents);

/// Decodes a JPEG or a PNG, and turns it upright as its EXIF data says. Grey and CMYK become RGB,
/// and alpha is dropped. Throws Error if the file is neither, or is damaged.
Tensor decode_image(std::string_view contents);

/// A dense image for a decoder to fill. Throws Error past 2^28 pixels, which a tiny file can claim.
Tensor allocate_image(int64_t height, int64_t width, DType type = DType::u8);

}  // namespace tilewise::cli
