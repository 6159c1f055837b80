// The microkernels for CPUs with arithmetic in float16, under the rules of ../kernels.h. Each
// tensor may be float16 or float32.
#pragma once

#include "cpu/simd/gemm_kernel.h"

namespace tilewise::cpu {

inline constexpr int64_t f16_lanes = 8;

/// As a PixelReduction. Sums are float32, and strides count elements.
struct PoolHalves {
  bool takes_maximum = false;
  DType input_type = DType::f16;
  Pixels<const std::byte> input{};
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t channels = 0;
  float divisor = 1;
  DType output_type = DType::f16;
  std::byte* output = nullptr;
  int64_t repeats = 1;
  int64_t input_step = 0;
  int64_t output_step = 0;
};

/// A dense matrix of floats, to become rows of float16.
struct RoundedRows {
  int64_t rows = 0;
  int64_t columns = 0;
  const float* source = nullptr;
  std::byte* target = nullptr;
  int64_t target_stride = 0;
};

struct Float16Kernels {
  const GemmKernel* product;
  /// For groups of one channel, and up to `most_f16_terms` taps. The weights are float16, in
  /// vectors of `f16_lanes`.
  void (*depthwise)(const DepthwiseRow&);
  void (*pool)(const PoolHalves&);
  void (*round)(const RoundedRows&);
};

#ifdef __aarch64__
extern const Float16Kernels neon_f16_kernels;
#endif

}  // namespace tilewise::cpu
