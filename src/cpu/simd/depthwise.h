// Depthwise convolution, with channels across the vector and a strip of pixels in the registers.
// Groups that fit in a vector go the same way, an input of each group at a time.
#pragma once

#include "cpu/simd/depthwise_window.h"
#include "cpu/simd/epilogue.h"

#if HWY_ARCH_ARM
#include "cpu/simd/depthwise_3x3.h"
#endif

namespace tilewise::cpu {
namespace {

/// One row of the image and one of the kernel, at one vector of channels.
struct RowPair {
  const float* pixels;
  const float* weights;

  Vector weight(int64_t tap) const { return Whole::load(weights + tap * lanes); }
};

// A reader loads a pixel with one member of each group in all the lanes of that group.

/// For groups of one channel.
struct OwnChannels {
  static int64_t members(const DepthwiseRow& /*job*/) { return 1; }
  static auto of(const DepthwiseRow& /*job*/, int64_t /*member*/, auto access) {
    return [=](const float* pixel) { return access.load(pixel); };
  }
};

/// For a group that fills the vector.
struct OneGroup {
  static int64_t members(const DepthwiseRow& /*job*/) { return lanes; }
  static auto of(const DepthwiseRow& /*job*/, int64_t member, auto /*access*/) {
    return [=](const float* pixel) { return splat(pixel[member]); };
  }
};

struct SeveralGroups {
  static int64_t members(const DepthwiseRow& job) { return job.group_width; }
  static auto of(const DepthwiseRow& job, int64_t member, auto access) {
    const auto all = [](int64_t value) { return hn::Set(integers, static_cast<int32_t>(value)); };
    const auto sources = (hn::Iota(integers, 0) & all(-job.group_width)) | all(member);
    return [=](const float* pixel) {
      return hn::TableLookupLanes(access.load(pixel), hn::IndicesFromVec(floats, sources));
    };
  }
};

template <typename Access, int Outputs>
HWY_INLINE void store_strip(const DepthwiseRow& job, const Activation* activation, int64_t x,
                            int64_t channel, Access access, Vector (&sums)[Outputs]) {
  optimization_barrier(activation);  // or its bounds would hold two registers that the weights need
  const Vector low = splat(activation->low);
  const Vector high = splat(activation->high);
  float* output = job.output.data + x * job.output.pixel_stride + channel;
  for_each_output(sums, job.output_width - x, [&](Vector sum) {
    access.store(clamp(sum, low, high), output);
    step(output, job.output.pixel_stride);
  });
}

/// Computes the vectors of channels in [first, end).
template <typename Method, typename Reader, typename Access>
TILEWISE_KERNEL void depthwise_vectors(const DepthwiseRow& arguments, int64_t first, int64_t end,
                                       Access access) {
  const DepthwiseRow job = arguments;  // a copy, which no store can alias
  for (int64_t x = 0; x < job.output_width; x += Method::outputs) {
    const int64_t first_x = x * job.stride - job.pad;
    const Method method(job, first_x);
    for (int64_t c = first; c < end; c += lanes) {
      const Vector bias = job.bias != nullptr ? access.load(job.bias + c) : hn::Zero(floats);
      Vector sums[Method::outputs];
      TILEWISE_UNROLL for (Vector& sum : sums) sum = bias;
      const float* weights = job.weights + c * job.channel_weights;
      for (int64_t y = 0; y < job.kernel_rows; ++y) {
        const float* pixels = job.input_rows[y] + first_x * job.input_pixel_stride + c;
        for (int64_t member = 0; member < Reader::members(job); ++member) {
          method.add(job, RowPair{pixels, weights}, Reader::of(job, member, access), sums);
          weights += job.kernel_width * lanes;
        }
      }
      store_strip(job, &arguments.activation, x, c, access, sums);
    }
  }
}

/// The last part of a vector has a kernel of its own, so that its mask holds no register elsewhere.
template <typename Method, typename Reader>
void depthwise_strips(const DepthwiseRow& job) {
  const int64_t rest = job.channels % lanes;
  const int64_t whole = job.channels - rest;
  depthwise_vectors<Method, Reader>(job, 0, whole, Whole{});
  if (rest > 0) depthwise_vectors<Method, Reader>(job, whole, job.channels, Part{rest});
}

template <typename Reader>
void depthwise_with(const DepthwiseRow& job) {
  const auto is = [&](int64_t width, int64_t stride) {
    return job.kernel_width == width && job.stride == stride && job.dilation == 1;
  };
  if (is(3, 1)) return depthwise_strips<Sliding<3, 1>, Reader>(job);
  if (is(3, 2)) return depthwise_strips<Sliding<3, 2>, Reader>(job);
  if constexpr (std::is_same_v<Reader, OwnChannels>) {
    if (is(5, 1)) return depthwise_strips<Sliding<5, 1>, Reader>(job);
    if (is(5, 2)) return depthwise_strips<Sliding<5, 2>, Reader>(job);
    if (is(7, 1)) return depthwise_strips<Sliding<7, 1>, Reader>(job);
  }
  depthwise_strips<TapByTap, Reader>(job);
}

#if HWY_ARCH_ARM
/// For depthwise_3x3.h.
struct FloatArithmetic {
  using Element = float;
  using Sum = Vector;

  static Vector load(const float* source) { return Whole::load(source); }
  static Vector load_bias(const float* source) { return Whole::load(source); }
  static Vector start(Vector bias) { return bias; }
  Vector finish(Vector sum, Vector /*bias*/) const { return clamp(sum, low, high); }

  Vector low;
  Vector high;
};

void depthwise_3x3(const DepthwiseRow& job) {
  const int64_t rest = job.channels % lanes;
  const int64_t whole = job.channels - rest;
  convolve_3x3(job, whole, FloatArithmetic{splat(job.activation.low), splat(job.activation.high)});
  if (rest == 0) return;
  job.stride == 1
      ? depthwise_vectors<Sliding<3, 1>, OwnChannels>(job, whole, job.channels, Part{rest})
      : depthwise_vectors<Sliding<3, 2>, OwnChannels>(job, whole, job.channels, Part{rest});
}
#endif

/// All but the residual and the activation's function.
void convolve_row(const DepthwiseRow& job) {
  const FloatMode mode(Denormals::flush);
#if HWY_ARCH_ARM
  if (job.group_width == 1 && suits_3x3_kernel(job)) return depthwise_3x3(job);
#endif
  const auto kernel = job.group_width == 1       ? depthwise_with<OwnChannels>
                      : job.group_width == lanes ? depthwise_with<OneGroup>
                                                 : depthwise_with<SeveralGroups>;
  kernel(job);
}

void depthwise_row(const DepthwiseRow& job) {
  const bool has_residual = job.residual.data != nullptr;
  if (has_residual || has_denormal(job.bias, job.channels)) {
    DepthwiseRow bare = job;
    bare.activation = {};
    convolve_row(bare);
    for (int64_t x = 0; x < job.output_width; ++x) {
      const float* residual =
          has_residual ? job.residual.data + x * job.residual.pixel_stride : nullptr;
      finish_sums({job.output.data + x * job.output.pixel_stride, job.channels, job.bias, residual},
                  job.activation);
    }
  } else {
    convolve_row(job);
  }
  apply_function(job.activation, job.output.data, job.channels, job.output_width,
                 job.output.pixel_stride);
}

}  // namespace
}  // namespace tilewise::cpu
