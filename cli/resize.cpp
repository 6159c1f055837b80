#include "resize.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace tilewise::cli {
namespace {

/// The source pixels that make one pixel of the result, along one axis.
struct Taps {
  int64_t first = 0;
  std::vector<float> weights{};

  int64_t end() const { return first + std::ssize(weights); }

  template <typename T>
  float apply(const T* first_pixel, int64_t stride) const {
    float sum = 0;
    for (int64_t i = 0; i < std::ssize(weights); ++i) {
      sum += weights[i] * static_cast<float>(first_pixel[i * stride]);
    }
    return std::clamp(sum, 0.0F, 255.0F);
  }
};

/// The Catmull-Rom cubic, which is zero from a distance of 2.
double cubic(double distance) {
  const double d = std::abs(distance);
  if (d < 1) return (1.5 * d - 2.5) * d * d + 1;
  if (d < 2) return ((-0.5 * d + 2.5) * d - 4) * d + 2;
  return 0;
}

std::vector<Taps> taps_for_axis(int64_t source, int64_t resized, int64_t crop) {
  const double step = static_cast<double>(source) / static_cast<double>(resized);
  // Shrinking widens the filter, so that every source pixel counts.
  const double spread = std::max(step, 1.0);
  const int64_t margin = (resized - crop) / 2;

  std::vector<Taps> axis(crop);
  for (int64_t i = 0; i < crop; ++i) {
    const double centre = (static_cast<double>(margin + i) + 0.5) * step;
    const int64_t end = std::min<int64_t>(std::llround(centre + 2 * spread), source);
    Taps& taps = axis[i];
    taps.first = std::max<int64_t>(std::llround(centre - 2 * spread), 0);
    double total = 0;
    for (int64_t pixel = taps.first; pixel < end; ++pixel) {
      const double weight = cubic((static_cast<double>(pixel) + 0.5 - centre) / spread);
      taps.weights.push_back(static_cast<float>(weight));
      total += weight;
    }
    for (float& weight : taps.weights) weight /= static_cast<float>(total);
  }
  return axis;
}

}  // namespace

Tensor resize_and_crop(const Tensor& image, Size2d resized, Size2d crop) {
  Tensor result({.type = DType::f32, .shape = {crop.height, crop.width, 3}});
  const std::vector<Taps> rows = taps_for_axis(image.shape()[0], resized.height, crop.height);
  const std::vector<Taps> columns = taps_for_axis(image.shape()[1], resized.width, crop.width);
  const Dims& strides = image.strides();

  // First across, for the source rows that the crop needs.
  const int64_t top = rows.front().first;
  const int64_t bottom = rows.back().end();
  const Tensor narrowed({.type = DType::f32, .shape = {bottom - top, crop.width, 3}});
  float* next = narrowed.data<float>();
  for (int64_t y = top; y < bottom; ++y) {
    for (const Taps& taps : columns) {
      const uint8_t* pixel = image.data<uint8_t>() + y * strides[0] + taps.first * strides[1];
      for (int channel = 0; channel < 3; ++channel) {
        *next++ = taps.apply(pixel + channel * strides[2], strides[1]);
      }
    }
  }

  // Then down.
  const int64_t row_size = crop.width * 3;
  next = result.data<float>();
  for (const Taps& taps : rows) {
    const float* row = narrowed.data<float>() + (taps.first - top) * row_size;
    for (int64_t x = 0; x < row_size; ++x) *next++ = taps.apply(row + x, row_size);
  }
  return result;
}

}  // namespace tilewise::cli
