// The pixels that a sample is made of. They are worked out once, and serve all its channels.
#pragma once

#include <array>

#include "cpu/simd/typed/kernels.h"
#include "ops/sampling.h"

namespace tilewise::cpu {

/// Weighted pixels of one image, each given by its first channel.
struct PixelSum {
  /// Enough for a cubic sample of a volume.
  static constexpr int capacity = 64;

  /// Adds each pixel that has a tap along both axes.
  void add(const float* plane, const Taps& rows, int64_t row_stride, const Taps& columns,
           int64_t column_stride, double weight = 1) {
    for (const Taps::Tap& row : rows) {
      for (const Taps::Tap& column : columns) {
        add(plane + row.index * row_stride + column.index * column_stride,
            static_cast<float>(weight * row.weight * column.weight));
      }
    }
  }
  void add(const float* pixel, float weight) {
    pixels[count] = pixel;
    weights[count++] = weight;
  }

  /// For an image whose channels are contiguous. With no pixels, it gives zeros.
  void blend(const TypedKernels& kernels, int64_t channels, float* target,
             Blend<float>::Result result = Blend<float>::Result::sum) const {
    if (count == 0) return void(std::fill_n(target, channels, 0.0F));
    kernels.floats.blend({pixels.data(), weights.data(), count, channels, target, result});
  }

  /// For one channel, which lies that far from the first.
  float at(int64_t offset) const {
    float sum = 0;
    for (int i = 0; i < count; ++i) sum += weights[i] * pixels[i][offset];
    return sum;
  }

  std::array<const float*, capacity> pixels;
  std::array<float, capacity> weights;
  int count = 0;
};

}  // namespace tilewise::cpu
