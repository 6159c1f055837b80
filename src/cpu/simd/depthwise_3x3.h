// Depthwise convolution with three taps in a row of the kernel, for NEON. With the rows of the
// kernel unrolled and every strip whole, the loop over the channels has hardly any bookkeeping. It
// adds the terms in the order of depthwise_window.h, so it gives the same bits.
//
// `Arithmetic` has the `Element` and the `Sum` vector, and these functions:
//   load(elements), load_bias(floats)
//   start(bias)        a sum before its first term
//   finish(sum, bias)  the output
#pragma once

#include "cpu/simd/depthwise_window.h"

namespace tilewise::cpu {
namespace {

constexpr int short_strip = strip - 1;

/// Whether the row has a whole strip, and at most one pixel of padding at each end.
HWY_INLINE bool suits_3x3_kernel(const DepthwiseRow& job) {
  const int64_t last_x = (job.output_width - 1) * job.stride - job.pad + 2;
  return job.kernel_width == 3 && job.dilation == 1 && job.stride <= 2 &&
         (job.kernel_rows == 2 || job.kernel_rows == 3) && job.output_width >= short_strip &&
         job.pad <= 1 && last_x <= job.input_width;
}

/// Stores a vector and moves the pointer on, in one instruction.
template <typename Element, typename Sum>
HWY_INLINE void store_and_step(Sum sum, Element*& target, int64_t bytes) {
  using Bytes = char[sizeof(Sum)];
  asm("st1 {%2.16b}, [%0], %3"
      : "+r"(target), "=m"(*reinterpret_cast<Bytes*>(target))
      : "w"(sum.raw), "r"(bytes));
}

template <int Rows, int Stride, int Outputs, typename Arithmetic>
TILEWISE_KERNEL void convolve_3x3_strips(const DepthwiseRow& job, int64_t channels,
                                         Arithmetic arithmetic) {
  using Element = typename Arithmetic::Element;
  using Sum = typename Arithmetic::Sum;
  constexpr int64_t element_bytes = sizeof(Element);
  constexpr int64_t width = sizeof(Sum) / element_bytes;
  constexpr int reach = (Outputs - 1) * Stride + 3;
  const int64_t pixel_stride = job.input_pixel_stride;
  const int64_t output_step = job.output.pixel_stride * element_bytes;
  const int64_t output_rewind = (width - (Outputs - 1) * job.output.pixel_stride) * element_bytes;
  const int64_t weight_step = job.channel_weights * width;
  const float zeros[width]{};
  const int64_t bias_step = job.bias != nullptr ? width : 0;
  int64_t offsets[reach]{};  // in bytes, each in a register
  TILEWISE_UNROLL for (int i = 1; i < reach; ++i) {
    offsets[i] = i * pixel_stride * element_bytes;
    optimization_barrier(offsets[i]);
  }

  for (int64_t next_x = 0; next_x < job.output_width; next_x += Outputs) {
    // The last strip may overlap the one before.
    const int64_t x = smaller(next_x, job.output_width - Outputs);
    const int64_t first_x = x * Stride - job.pad;
    uint32_t padded_ends = (first_x < 0 ? 1 : 0) | (first_x + reach > job.input_width ? 2 : 0);
    const Element* rows[Rows];
    TILEWISE_UNROLL for (int y = 0; y < Rows; ++y) {
      rows[y] = reinterpret_cast<const Element*>(job.input_rows[y]) + first_x * pixel_stride;
    }
    const auto* weights = reinterpret_cast<const Element*>(job.weights);
    const float* biases = job.bias != nullptr ? job.bias : zeros;
    auto* output = reinterpret_cast<Element*>(job.output.data) + x * job.output.pixel_stride;

    for (int64_t left = channels; left != 0; left -= width) {
      const Sum bias = arithmetic.load_bias(biases);
      Sum sums[Outputs];
      TILEWISE_UNROLL for (Sum& sum : sums) sum = arithmetic.start(bias);
      TILEWISE_UNROLL for (int y = 0; y < Rows; ++y) {
        Sum taps[3];
        TILEWISE_UNROLL for (int tap = 0; tap < 3; ++tap) {
          taps[tap] = arithmetic.load(weights + (3 * y + tap) * width);
        }
        TILEWISE_UNROLL for (int i = 0; i < reach; ++i) {
          if (i == 0 || i == reach - 1) {
            optimization_barrier(padded_ends);  // or the loop is copied for each case
            if (HWY_UNLIKELY((padded_ends & (i == 0 ? 1 : 2)) != 0)) continue;
          }
          const char* address = reinterpret_cast<const char*>(rows[y]) + offsets[i];
          const Sum pixel = arithmetic.load(reinterpret_cast<const Element*>(address));
          TILEWISE_UNROLL for (int out = 0; out < Outputs; ++out) {
            const int tap = i - out * Stride;
            if (tap >= 0 && tap < 3) accumulate(sums[out], pixel, taps[tap]);
          }
        }
        step(rows[y], width);
      }
      TILEWISE_UNROLL for (int out = 0; out < Outputs; ++out) {
        store_and_step(arithmetic.finish(sums[out], bias), output,
                       out + 1 < Outputs ? output_step : output_rewind);
      }
      step(weights, weight_step);
      step(biases, bias_step);
    }
  }
}

template <int Rows, int Stride, typename Arithmetic>
HWY_INLINE void convolve_3x3_with(const DepthwiseRow& job, int64_t channels,
                                  const Arithmetic& arithmetic) {
  const int64_t width = job.output_width;
  const bool has_as_few_short_strips =
      (width + short_strip - 1) / short_strip == (width + strip - 1) / strip;
  has_as_few_short_strips
      ? convolve_3x3_strips<Rows, Stride, short_strip>(job, channels, arithmetic)
      : convolve_3x3_strips<Rows, Stride, strip>(job, channels, arithmetic);
}

/// Computes the first `channels`, which are whole vectors, of a row that suits_3x3_kernel().
template <typename Arithmetic>
HWY_INLINE void convolve_3x3(const DepthwiseRow& job, int64_t channels,
                             const Arithmetic& arithmetic) {
  if (job.kernel_rows == 3) {
    job.stride == 1 ? convolve_3x3_with<3, 1>(job, channels, arithmetic)
                    : convolve_3x3_with<3, 2>(job, channels, arithmetic);
  } else {
    job.stride == 1 ? convolve_3x3_with<2, 1>(job, channels, arithmetic)
                    : convolve_3x3_with<2, 2>(job, channels, arithmetic);
  }
}

}  // namespace
}  // namespace tilewise::cpu
