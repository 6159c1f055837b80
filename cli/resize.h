#pragma once

#include <tilewise/operators.h>
#include <tilewise/tensor.h>

namespace tilewise::cli {

/// Resizes an image to `resized` with an antialiased bicubic filter, as Pillow does, and gives the
/// middle `crop` of that as dense float32[height,width,3] from 0 to 255. It computes only the crop.
Tensor resize_and_crop(const Tensor& image, Size2d resized, Size2d crop);

}  // namespace tilewise::cli
