// What the image operators mean, in the forms that kernels take.
#pragma once

#include <tilewise/vision.h>

#include <array>

#include "ops/resize.h"

namespace tilewise {

struct ImageShape {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 1;

  /// The elements of a row.
  int64_t row() const { return width * channels; }
  /// That of the next level of a pyramid.
  ImageShape halved() const { return {(height + 1) / 2, (width + 1) / 2, channels}; }
};

inline ImageShape image_shape(const TensorInfo& image) {
  return {image.shape[0], image.shape[1], image.rank() == 3 ? image.shape[2] : 1};
}

/// Counted from the top left of a neighbourhood.
struct Cell {
  int32_t y;
  int32_t x;
};

/// In row order.
std::vector<Cell> cells_of(const vision::Neighborhood& neighborhood);

/// The weights across the direction of a derivative are side, middle, side.
struct Smoothing {
  int side;
  int middle;
};

constexpr Smoothing smoothing_of(vision::Gradient::Filter filter) {
  return filter == vision::Gradient::Filter::sobel ? Smoothing{1, 2} : Smoothing{3, 10};
}

/// A Preprocess, resolved. The image is resampled by the two tables, and clamped to [0, 255].
/// Output k of such a pixel is then shift[k] plus the sum over c of mix[c][k] * pixel[c].
struct Preparation {
  static constexpr int most_channels = 4;
  using PerChannel = std::array<float, most_channels>;

  ResizeAxis rows{};
  ResizeAxis columns{};
  std::array<PerChannel, most_channels> mix{};
  PerChannel shift{};
};

/// `image` is image_of_frame().
Preparation preparation_of(const vision::Preprocess& op, const TensorInfo& image);

/// The output of a Preprocess as [1,H,W,K], whichever order it has.
TensorInfo as_pixels(const vision::Preprocess& op, const TensorInfo& output);

}  // namespace tilewise
