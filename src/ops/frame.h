// The input of a Preprocess: where the bytes of a YUV frame lie, and how they become colours.
#pragma once

#include <tilewise/vision.h>

#include <cstdint>

#include "ops/infer.h"

namespace tilewise {

/// The interleaved image that the inputs are, or that they decode to. Throws if they do not suit
/// the format.
TensorInfo image_of_frame(vision::PixelFormat format, Infos inputs);

/// The luma of pixel (y, x) is element (y, x) of the first input. Its U and V lie in the last
/// input, at `u` and `v` from  (y >> row_shift) * row_stride + x / 2 * pair_stride.
struct ChromaLayout {
  int64_t u = 0;
  int64_t v = 0;
  int row_shift = 0;
  int64_t row_stride = 0;
  int64_t pair_stride = 0;
};

ChromaLayout chroma_layout(vision::PixelFormat format, Infos inputs);

/// A colour is  luma * max(Y - black, 0)  plus its factors times U - 128 and V - 128. These are
/// fixed-point numbers, so that every device rounds the sum alike: half up, and into a byte.
struct YuvFactors {
  static constexpr int fractional_bits = 20;

  int32_t black = 0;
  int32_t luma = 0;
  int32_t red_v = 0;
  int32_t green_u = 0;
  int32_t green_v = 0;
  int32_t blue_u = 0;
};

YuvFactors factors_of(vision::YuvEncoding encoding);

}  // namespace tilewise
