// The ways to pass one row of a depthwise kernel over a strip of outputs, for vectors of any type.
// `rows` has the `pixels` under the first tap of the strip's first output, in the image or not, and
// gives the `weight(tap)` of each tap. `read(pixel)` loads a vector of channels.
#pragma once

#include "cpu/simd/vector.h"

namespace tilewise::cpu {
namespace {

constexpr int strip = 8;

/// For a known width and stride: loads each pixel once, for all the outputs that it reaches.
template <int Width, int Stride>
class Sliding {
 public:
  Sliding(const DepthwiseRow& job, int64_t first_x) {
    const auto bits_below = [](int64_t n) { return n <= 0 ? 0 : (1U << smaller(n, reach)) - 1; };
    inside_ = bits_below(job.input_width - first_x) & ~bits_below(-first_x);
  }

  template <typename Rows, typename Read, typename Sum>
  void add(const DepthwiseRow& job, Rows rows, const Read& read, Sum (&sums)[strip]) const {
    if (HWY_LIKELY((inside_ & middle) == middle)) return slide<middle>(job, rows, read, sums);
    slide<0>(job, rows, read, sums);
  }

 private:
  static constexpr int reach = (strip - 1) * Stride + Width;
  /// The pixels that the usual padding leaves alone. Most strips need not test for those.
  static constexpr uint32_t middle = (1U << (reach - Width / 2)) - (1U << Width / 2);

  template <uint32_t SurelyInside, typename Rows, typename Read, typename Sum>
  void slide(const DepthwiseRow& job, Rows rows, const Read& read, Sum (&sums)[strip]) const {
    Sum weights[Width];
    TILEWISE_UNROLL for (int tap = 0; tap < Width; ++tap) { weights[tap] = rows.weight(tap); }
    uint32_t inside = inside_;
    optimization_barrier(inside);
    TILEWISE_UNROLL for (int i = 0; i < reach; ++i, step(rows.pixels, job.input_pixel_stride)) {
      if (HWY_UNLIKELY(((SurelyInside | inside) >> i & 1) == 0)) continue;
      const Sum pixel = read(rows.pixels);
      TILEWISE_UNROLL for (int out = 0; out < strip; ++out) {
        const int tap = i - out * Stride;
        if (tap >= 0 && tap < Width) accumulate(sums[out], pixel, weights[tap]);
      }
    }
  }

  uint32_t inside_;  // a bit for each pixel under the strip
};

/// For any width, stride and dilation.
class TapByTap {
 public:
  TapByTap(const DepthwiseRow& /*job*/, int64_t first_x) : first_x_(first_x) {}

  template <typename Rows, typename Read, typename Sum>
  void add(const DepthwiseRow& job, Rows rows, const Read& read, Sum (&sums)[strip]) const {
    const int64_t leap = job.stride * job.input_pixel_stride;
    for (int64_t tap = 0; tap < job.kernel_width; ++tap) {
      const Sum weight = rows.weight(tap);
      const auto* pixel = rows.pixels + tap * job.dilation * job.input_pixel_stride;
      int64_t x = first_x_ + tap * job.dilation;
      TILEWISE_UNROLL for (Sum& sum : sums) {
        if (HWY_LIKELY(static_cast<uint64_t>(x) < static_cast<uint64_t>(job.input_width))) {
          accumulate(sum, read(pixel), weight);
        }
        step(pixel, leap);
        x += job.stride;
        optimization_barrier(x);
      }
    }
  }

 private:
  int64_t first_x_;
};

}  // namespace
}  // namespace tilewise::cpu
