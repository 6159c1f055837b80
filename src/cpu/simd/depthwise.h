// Depthwise convolution, with channels across the vector and a strip of pixels in the registers.
#pragma once

#include "cpu/simd/activation.h"

namespace tilewise::cpu {
namespace {

constexpr int strip = 8;

/// One row of the image and one of the kernel, at one vector of channels.
template <typename Access>
struct RowPair {
  const DepthwiseRow& job;
  const float* pixels;
  const float* weights;
  int64_t first_x;  ///< the column under the first tap of the strip's first output
  Access access;

  bool has_pixel(int64_t i) const {
    return static_cast<uint64_t>(first_x + i) < static_cast<uint64_t>(job.input_width);
  }
  Vector pixel(int64_t i) const {
    return access.load(pixels + (first_x + i) * job.input.pixel_stride);
  }
  Vector weight(int64_t tap) const { return access.load(weights + tap * job.weights.pixel_stride); }
};

/// For a known width and stride: loads each pixel once, for all the outputs that it reaches.
template <int Width, int Stride>
struct Sliding {
  template <typename Rows>
  static void add(const Rows& rows, Vector (&sums)[strip]) {
    Vector weights[Width];
    TILEWISE_UNROLL for (int tap = 0; tap < Width; ++tap) weights[tap] = rows.weight(tap);
    TILEWISE_UNROLL for (int i = 0; i < (strip - 1) * Stride + Width; ++i) {
      if (!HWY_LIKELY(rows.has_pixel(i))) continue;
      const Vector pixel = rows.pixel(i);
      TILEWISE_UNROLL for (int out = 0; out < strip; ++out) {
        const int tap = i - out * Stride;
        if (tap >= 0 && tap < Width) sums[out] = hn::MulAdd(pixel, weights[tap], sums[out]);
      }
    }
  }
};

/// For any width, stride and dilation.
struct TapByTap {
  template <typename Rows>
  static void add(const Rows& rows, Vector (&sums)[strip]) {
    for (int64_t tap = 0; tap < rows.job.kernel_width; ++tap) {
      const Vector weight = rows.weight(tap);
      TILEWISE_UNROLL for (int out = 0; out < strip; ++out) {
        const int64_t i = out * rows.job.stride + tap * rows.job.dilation;
        if (HWY_LIKELY(rows.has_pixel(i))) sums[out] = hn::MulAdd(rows.pixel(i), weight, sums[out]);
      }
    }
  }
};

template <typename Method>
TILEWISE_KERNEL void depthwise_strips(const DepthwiseRow& arguments) {
  const DepthwiseRow job = arguments;  // a copy, which no store can alias
  for (int64_t x = 0; x < job.output_width; x += strip) {
    const int64_t outputs = job.output_width - x;
    for_each_vector(job.channels, [&]<typename Access>(int64_t c, Access access) {
      const Vector bias = job.bias != nullptr ? access.load(job.bias + c) : hn::Zero(floats);
      Vector sums[strip];
      TILEWISE_UNROLL for (Vector& sum : sums) sum = bias;
      for (int64_t y = 0; y < job.kernel_rows; ++y) {
        const float* pixels = job.input.data + y * job.input.row_stride + c;
        const float* weights = job.weights.data + y * job.weights.row_stride + c;
        Method::add(RowPair<Access>{job, pixels, weights, x * job.stride - job.pad, access}, sums);
      }

      const Vector low = splat(job.activation.low);
      const Vector high = splat(job.activation.high);
      TILEWISE_UNROLL for (int out = 0; out < strip; ++out) {
        if (out >= outputs) break;
        Vector sum = sums[out];
        if (HWY_UNLIKELY(job.residual.data != nullptr)) {
          sum += access.load(job.residual.data + (x + out) * job.residual.pixel_stride + c);
        }
        access.store(clamp(sum, low, high),
                     job.output.data + (x + out) * job.output.pixel_stride + c);
      }
    });
  }
}

void depthwise_row(const DepthwiseRow& job) {
  const auto is = [&](int64_t width, int64_t stride) {
    return job.kernel_width == width && job.stride == stride && job.dilation == 1;
  };
  const auto kernel = is(3, 1)   ? depthwise_strips<Sliding<3, 1>>
                      : is(3, 2) ? depthwise_strips<Sliding<3, 2>>
                      : is(5, 1) ? depthwise_strips<Sliding<5, 1>>
                      : is(5, 2) ? depthwise_strips<Sliding<5, 2>>
                      : is(7, 1) ? depthwise_strips<Sliding<7, 1>>
                                 : depthwise_strips<TapByTap>;
  kernel(job);
  apply_function(job.activation, job.output.data, job.channels, job.output_width,
                 job.output.pixel_stride);
}

}  // namespace
}  // namespace tilewise::cpu
