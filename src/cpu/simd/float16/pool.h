// Pooling of float16, with channels across the vectors.
#pragma once

#include "cpu/simd/float16/vector.h"

namespace tilewise::cpu {
namespace {

/// Calls `body(pixel)` for each pixel of the window that begins there.
template <typename Input, typename Body>
HWY_INLINE void for_each_pixel(const PoolHalves& job, const Input* row, const Body& body) {
  for (int64_t y = job.rows; y > 0; --y, row += job.input.row_stride) {
    const Input* pixel = row;
    for (int64_t x = job.columns; x > 0; --x, pixel += job.input.pixel_stride) body(pixel);
  }
}

/// A maximum is exact in float16, so a line of channels stays narrow.
HWY_INLINE void take_maximum_of_line(const PoolHalves& job, const Half* window, Half* output) {
  constexpr int vectors = chunk_side / f16_lanes;
  Halves largest[vectors];
  TILEWISE_UNROLL for (Halves& each : largest) each = splat_half(-infinity);
  for_each_pixel(job, window, [&](const Half* pixel) {
    TILEWISE_UNROLL for (int v = 0; v < vectors; ++v) {
      largest[v] = at_least(largest[v], load_as_halves(pixel + v * f16_lanes));
    }
  });
  TILEWISE_UNROLL for (int v = 0; v < vectors; ++v)
      store_halves(largest[v], output + v * f16_lanes);
}

template <typename Input>
HWY_INLINE Line pool_line(const PoolHalves& job, const Input* window, const LineAccess& access) {
  Line result;
  const auto fold = [&](float start, const auto& combine) {
    TILEWISE_UNROLL for (Vector& each : result.vectors) each = splat(start);
    for_each_pixel(job, window, [&](const Input* pixel) {
      const Line values = access.load(pixel);
      TILEWISE_UNROLL for (int v = 0; v < line_vectors; ++v) {
        result.vectors[v] = combine(result.vectors[v], values.vectors[v]);
      }
    });
  };
  if (job.takes_maximum) {
    fold(-infinity, [](Vector a, Vector b) { return maximum(a, b); });
  } else {
    fold(0, [](Vector a, Vector b) { return a + b; });
    TILEWISE_UNROLL for (Vector& each : result.vectors) each = each / splat(job.divisor);
  }
  return result;
}

template <typename Input, typename Output>
TILEWISE_KERNEL void pool_windows(const PoolHalves& arguments) {
  const PoolHalves job = arguments;  // a copy, which no store can alias
  const auto* window = reinterpret_cast<const Input*>(job.input.data);
  auto* output = reinterpret_cast<Output*>(job.output);
  for (int64_t i = 0; i < job.repeats; ++i, window += job.input_step, output += job.output_step) {
    int64_t c = 0;
    if constexpr (sizeof(Input) == sizeof(Output)) {
      for (; job.takes_maximum && c + chunk_side <= job.channels; c += chunk_side)
        take_maximum_of_line(job, window + c, output + c);
    }
    for (; c < job.channels; c += chunk_side) {
      const LineAccess access(smaller(chunk_side, job.channels - c));
      access.store(pool_line(job, window + c, access), output + c);
    }
  }
}

/// The input or the output, or both, must be float16.
void pool_halves(const PoolHalves& job) {
  if (job.input_type == DType::f32) return pool_windows<float, Half>(job);
  job.output_type == DType::f32 ? pool_windows<Half, float>(job) : pool_windows<Half, Half>(job);
}

}  // namespace
}  // namespace tilewise::cpu
