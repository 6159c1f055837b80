// The ways to pass one row of a depthwise kernel over a strip of outputs, for vectors of any type.
// `rows` has the `pixels` under the first tap of the strip's first output, in the image or not, and
// gives the `weight(tap)` of each tap. `read(pixel)` loads a vector of channels.
#pragma once

#include "cpu/simd/vector.h"

namespace tilewise::cpu {
namespace {

constexpr int strip = 8;

/// Pixel i of a row, for i = 0, 1 and so on in turn. Arm has the registers to keep the offset of
/// each from row to row, which saves an addition for each load.
template <typename Element>
HWY_INLINE const Element* next_pixel(const Element*& row, int i, int64_t stride) {
#if HWY_ARCH_ARM
  int64_t bytes = i * stride * static_cast<int64_t>(sizeof(Element));
  if (i > 0) asm("" : "+r"(bytes));  // not volatile, so that it leaves the loops
  return reinterpret_cast<const Element*>(reinterpret_cast<const char*>(row) + bytes);
#else
  if (i > 0) step(row, stride);
  return row;
#endif
}

/// Calls `store(sum)` for the first `count` sums, or for all if there are no more.
template <typename Sum, int Outputs, typename Store>
HWY_INLINE void for_each_output(const Sum (&sums)[Outputs], int64_t count, const Store& store) {
  optimization_barrier(count);
  if (HWY_ARCH_ARM && HWY_LIKELY(count >= Outputs)) {
    TILEWISE_UNROLL for (const Sum& sum : sums) store(sum);
    return;
  }
  TILEWISE_UNROLL for (int out = 0; out < Outputs; ++out) {
    if (out >= count) break;
    store(sums[out]);
  }
}

/// For a known width and stride: loads each pixel once, for all the outputs that it reaches.
template <int Width, int Stride>
class Sliding {
 public:
  static constexpr int outputs = strip;

  Sliding(const DepthwiseRow& job, int64_t first_x) {
    const auto bits_below = [](int64_t n) { return n <= 0 ? 0 : (1U << smaller(n, reach)) - 1; };
    inside_ = bits_below(job.input_width - first_x) & ~bits_below(-first_x);
  }

  template <typename Rows, typename Read, typename Sum>
  void add(const DepthwiseRow& job, Rows rows, const Read& read, Sum (&sums)[outputs]) const {
    if (HWY_LIKELY((inside_ & middle) == middle)) return slide<middle>(job, rows, read, sums);
    slide<0>(job, rows, read, sums);
  }

 private:
  static constexpr int reach = (strip - 1) * Stride + Width;
  /// The pixels that the usual padding leaves alone. Most strips need not test for those.
  static constexpr uint32_t middle = (1U << (reach - Width / 2)) - (1U << Width / 2);

  template <uint32_t SurelyInside, typename Rows, typename Read, typename Sum>
  void slide(const DepthwiseRow& job, Rows rows, const Read& read, Sum (&sums)[outputs]) const {
    Sum weights[Width];
    TILEWISE_UNROLL for (int tap = 0; tap < Width; ++tap) { weights[tap] = rows.weight(tap); }
    uint32_t inside = inside_;
    optimization_barrier(inside);
    TILEWISE_UNROLL for (int i = 0; i < reach; ++i) {
      const auto* address = next_pixel(rows.pixels, i, job.input_pixel_stride);
      if ((SurelyInside >> i & 1) == 0 && HWY_UNLIKELY((inside >> i & 1) == 0)) continue;
      const Sum pixel = read(address);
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
  static constexpr int outputs = strip;

  TapByTap(const DepthwiseRow& /*job*/, int64_t first_x) : first_x_(first_x) {}

  template <typename Rows, typename Read, typename Sum>
  void add(const DepthwiseRow& job, Rows rows, const Read& read, Sum (&sums)[outputs]) const {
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
