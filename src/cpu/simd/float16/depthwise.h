// Depthwise convolution in float16, with channels across the vector and a strip of pixels in the
// registers. A row in which anything overflows is computed again in float32.
#pragma once

#include "cpu/simd/depthwise_3x3.h"
#include "cpu/simd/float16/vector.h"
#include "cpu/simd/half/store.h"

namespace tilewise::cpu {
namespace {

template <typename Input>
struct HalfRowPair {
  const Input* pixels;
  const Half* weights;

  Halves weight(int64_t tap) const { return load_as_halves(weights + tap * f16_lanes); }
};

/// Some pixels and channels of the output row, and where their sums go.
struct RowPart {
  int64_t x;
  int64_t pixels;
  int64_t channel;
  int64_t channels;
  Half* target = nullptr;  ///< it gets whole vectors
  int64_t target_stride = 0;
  const float* bias = nullptr;  ///< optional
  float low = -infinity;
  float high = infinity;
};

/// `read(pixel)` loads a vector of channels.
template <typename Method, typename Input, typename Read>
TILEWISE_KERNEL void convolve_strips(const DepthwiseRow& arguments, const RowPart& given,
                                     const Read& read) {
  // Copies, which no store can alias.
  const DepthwiseRow job = arguments;
  const RowPart part = given;
  const Halves low = splat_bound(part.low);
  const Halves high = splat_bound(part.high);
  for (int64_t x = 0; x < part.pixels; x += Method::outputs) {
    const int64_t first_x = (part.x + x) * job.stride - job.pad;
    const Method method(job, first_x);
    const Half* weights =
        reinterpret_cast<const Half*>(job.weights) + part.channel * job.channel_weights;
    for (int64_t c = 0; c < part.channels; c += f16_lanes) {
      Halves sums[Method::outputs];
      TILEWISE_UNROLL for (Halves& sum : sums) sum = splat_half(0);
      const int64_t offset = first_x * job.input_pixel_stride + part.channel + c;
      for (int64_t y = 0; y < job.kernel_rows; ++y) {
        const HalfRowPair<Input> rows{reinterpret_cast<const Input*>(job.input_rows[y]) + offset,
                                      weights + y * job.kernel_width * f16_lanes};
        method.add(job, rows, read, sums);
      }
      weights += job.channel_weights * f16_lanes;

      // Last, or it would swallow terms that are small beside it.
      const Halves bias = part.bias != nullptr ? load_as_halves(part.bias + c) : splat_half(0);
      Half* target = part.target + x * part.target_stride + c;
      for_each_output(sums, part.pixels - x, [&](Halves sum) {
        store_halves(at_most(high, at_least(low, sum + bias)), target);
        step(target, part.target_stride);
      });
    }
  }
}

template <typename Input>
void convolve_part_of(const DepthwiseRow& job, const RowPart& part) {
  if (part.channels < f16_lanes) {
    return convolve_strips<TapByTap, Input>(job, part, [count = part.channels](const Input* pixel) {
      return Halves{nearest_halves(load_octet(pixel, count))};
    });
  }
  const auto read = [](const Input* pixel) { return load_as_halves(pixel); };
  const auto is = [&](int64_t width, int64_t stride) {
    return job.kernel_width == width && job.stride == stride && job.dilation == 1;
  };
  if (is(3, 1)) return convolve_strips<Sliding<3, 1>, Input>(job, part, read);
  if (is(3, 2)) return convolve_strips<Sliding<3, 2>, Input>(job, part, read);
  if (is(5, 1)) return convolve_strips<Sliding<5, 1>, Input>(job, part, read);
  if (is(5, 2)) return convolve_strips<Sliding<5, 2>, Input>(job, part, read);
  if (is(7, 1)) return convolve_strips<Sliding<7, 1>, Input>(job, part, read);
  convolve_strips<TapByTap, Input>(job, part, read);
}

/// The channels must be whole vectors, or less than one.
void convolve_part(const DepthwiseRow& job, const RowPart& part) {
  job.types.a == DType::f32 ? convolve_part_of<float>(job, part)
                            : convolve_part_of<Half>(job, part);
}

// Each of these writes the bare sums of a part, [pixel][chunk_side].

void sum_in_halves(const DepthwiseRow& job, RowPart part, float* sums) {
  alignas(64) uint16_t halves[chunk_side * chunk_side];
  part.target = reinterpret_cast<Half*>(halves);
  part.target_stride = chunk_side;
  convolve_part(job, part);
  for (int64_t x = 0; x < part.pixels; ++x) {
    for (int64_t i = x * chunk_side; i < x * chunk_side + part.channels; i += f16_lanes)
      store_octet(load_octet(part.target + i), sums + i);
  }
}

void sum_in_floats(const DepthwiseRow& job, RowPart part, float* sums) {
  for (int64_t x = 0; x < part.pixels; ++x) {
    for (int64_t c = 0; c < part.channels; c += f16_lanes) {
      const Half* weights =
          reinterpret_cast<const Half*>(job.weights) + (part.channel + c) * job.channel_weights;
      Octet sum{hn::Zero(floats), hn::Zero(floats)};
      for (int64_t tap = 0; tap < job.kernel_rows * job.kernel_width; ++tap) {
        const int64_t input_x =
            (part.x + x) * job.stride - job.pad + tap % job.kernel_width * job.dilation;
        if (input_x < 0 || input_x >= job.input_width) continue;
        const float* row = job.input_rows[tap / job.kernel_width];
        const int64_t offset = input_x * job.input_pixel_stride + part.channel + c;
        const Octet pixel =
            job.types.a == DType::f32
                ? load_octet(row + offset, part.channels - c)
                : load_octet(reinterpret_cast<const Half*>(row) + offset, part.channels - c);
        const Octet weight = load_octet(weights + tap * f16_lanes);
        accumulate(sum.low, pixel.low, weight.low);
        accumulate(sum.high, pixel.high, weight.high);
      }
      store_octet(sum, sums + x * chunk_side + c);
    }
  }
}

/// Computes the channels from `first` on, a tile at a time, and finishes each as a product does.
void convolve_tiles(const DepthwiseRow& job, int64_t first,
                    void (*sum)(const DepthwiseRow&, RowPart, float*)) {
  alignas(64) float sums[chunk_side * chunk_side];
  float* outputs[chunk_side];
  const float* residuals[chunk_side];
  const Gemm results{.c = outputs,
                     .addend = job.residual.data != nullptr ? residuals : nullptr,
                     .bias = job.bias,
                     .activation = job.activation,
                     .types = job.types};
  const auto pixel_at = []<typename Float>(const Pixels<Float>& row, int64_t x, DType type) {
    const auto address = reinterpret_cast<intptr_t>(row.data);
    return reinterpret_cast<Float*>(address + x * row.pixel_stride * (type == DType::f32 ? 4 : 2));
  };
  for (int64_t x = 0; x < job.output_width && first < job.channels; x += chunk_side) {
    const int64_t pixels = smaller(chunk_side, job.output_width - x);
    for (int64_t i = 0; i < pixels; ++i) {
      outputs[i] = pixel_at(job.output, x + i, job.types.c);
      residuals[i] = pixel_at(job.residual, x + i, job.types.addend);
    }
    for (int64_t c = first, count = 0; c < job.channels; c += count) {
      count = smaller(chunk_side, job.channels - c);
      if (count > f16_lanes) count -= count % f16_lanes;
      sum(job, {x, pixels, c, count}, sums);
      store_rows_for<Half>(job.types)(results, {sums, 0, pixels, c, count});
    }
  }
}

/// For depthwise_3x3.h. The bias comes last here too.
struct HalfArithmetic {
  using Element = Half;
  using Sum = Halves;

  static Halves load(const Half* source) { return load_as_halves(source); }
  static Halves load_bias(const float* source) { return load_as_halves(source); }
  static Halves start(Halves /*bias*/) { return splat_half(0); }
  Halves finish(Halves sum, Halves bias) const { return at_most(high, at_least(low, sum + bias)); }

  Halves low;
  Halves high;
};

void depthwise_halves(const DepthwiseRow& job) {
  const bool stays_narrow =
      job.types.c == DType::f16 && job.residual.data == nullptr && !has_function(job.activation);
  const int64_t narrow_channels = stays_narrow ? job.channels / f16_lanes * f16_lanes : 0;
  const OverflowWatch watch;
  if (job.types.a == DType::f16 && narrow_channels > 0 && suits_3x3_kernel(job)) {
    convolve_3x3(job, narrow_channels,
                 HalfArithmetic{splat_bound(job.activation.low), splat_bound(job.activation.high)});
  } else if (narrow_channels > 0) {
    convolve_part(job, {.x = 0,
                        .pixels = job.output_width,
                        .channel = 0,
                        .channels = narrow_channels,
                        .target = reinterpret_cast<Half*>(job.output.data),
                        .target_stride = job.output.pixel_stride,
                        .bias = job.bias,
                        .low = job.activation.low,
                        .high = job.activation.high});
  }
  if (narrow_channels < job.channels) convolve_tiles(job, narrow_channels, sum_in_halves);
  if (OverflowWatch::saw_overflow()) convolve_tiles(job, 0, sum_in_floats);
}

}  // namespace
}  // namespace tilewise::cpu
