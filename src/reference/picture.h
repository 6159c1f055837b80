// How the reference holds an image, and the filters that several image operators apply to it.
#pragma once

#include <cmath>

#include "ops/optical_flow.h"
#include "reference/numbers.h"

namespace tilewise::reference {

/// An image, continued by its border.
struct Picture {
  ImageShape shape;
  std::vector<double> values;
  vision::Border border;

  double operator()(int64_t y, int64_t x, int64_t channel) const {
    const int64_t row = std::clamp<int64_t>(y, 0, shape.height - 1);
    const int64_t column = std::clamp<int64_t>(x, 0, shape.width - 1);
    const bool is_outside = row != y || column != x;
    if (is_outside && border.mode == vision::Border::Mode::constant) return border.value;
    return values[row * shape.row() + column * shape.channels + channel];
  }

  /// Computed in the type of the coordinates.
  template <typename T>
  T bilinear(T y, T x, int64_t channel) const {
    const auto top = static_cast<int64_t>(std::floor(y));
    const auto left = static_cast<int64_t>(std::floor(x));
    const auto between = [](T a, T b, T place) {
      const T fraction = place - std::floor(place);
      const T mixed = a + fraction * (b - a);
      if (std::isfinite(mixed)) return mixed;
      return fraction == 0 ? a : (1 - fraction) * a + fraction * b;
    };
    const auto along = [&](int64_t row) {
      return between((*this)(row, left, channel), (*this)(row, left + 1, channel), x);
    };
    return between(along(top), along(top + 1), y);
  }
};

inline Picture picture_of(const Tensor& image, const vision::Border& border = {}) {
  return {image_shape(image.info()), read(image), border};
}

/// `element(y, x, channel)` all over an image, in row order.
template <typename Element>
std::vector<double> tabulate(const ImageShape& shape, const Element& element) {
  std::vector<double> values = room_for(shape.height * shape.row());
  for (int64_t y = 0; y < shape.height; ++y) {
    for (int64_t x = 0; x < shape.width; ++x) {
      for (int64_t c = 0; c < shape.channels; ++c) values.push_back(element(y, x, c));
    }
  }
  return values;
}

inline Xy slope_at(const Picture& image, Smoothing smoothing, int64_t y, int64_t x,
                   int64_t channel) {
  Xy slope;
  for (int across = -1; across <= 1; ++across) {
    const int weight = across == 0 ? smoothing.middle : smoothing.side;
    slope.x += weight * (image(y + across, x + 1, channel) - image(y + across, x - 1, channel));
    slope.y += weight * (image(y + 1, x + across, channel) - image(y - 1, x + across, channel));
  }
  return slope;
}

/// The next level of a pyramid, rounded as pixels of that type are.
inline Picture halved(const Picture& image, DType type) {
  constexpr std::array weights{1, 4, 6, 4, 1};
  const auto blurred = [&](int64_t y, int64_t x, int64_t channel) {
    double sum = 0;
    for (int i = 0; i < 5; ++i) {
      for (int j = 0; j < 5; ++j) {
        sum += weights[i] * weights[j] * image(2 * y + i - 2, 2 * x + j - 2, channel);
      }
    }
    return type == DType::u8 ? std::floor(sum / 256 + 0.5) : sum / 256;
  };
  return {image.shape.halved(), tabulate(image.shape.halved(), blurred), image.border};
}

}  // namespace tilewise::reference
