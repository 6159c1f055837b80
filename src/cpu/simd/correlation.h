// Convolution with the pixels across the vectors, for layers that have too few channels to fill
// them.
#pragma once

#include "core/float_mode.h"
#include "cpu/simd/vector.h"

namespace tilewise::cpu {
namespace {

/// A sum starts afresh after this many taps, so that its error grows slowly with their number.
constexpr int64_t taps_per_pass = 128;

template <int Outputs>
TILEWISE_KERNEL void correlate_outputs(const Correlation& arguments) {
  const Correlation job = arguments;  // a copy, which no store can alias
  constexpr int vectors = Outputs == 1 ? 8 : Outputs == 2 || lanes == 16 ? 4 : 2;
  static_assert(correlation_slack % (vectors * lanes) == 0);
  const auto add_taps = [&](int64_t first, int64_t begin, int64_t end) {
    Vector sums[Outputs][vectors];
    TILEWISE_UNROLL for (auto& row : sums) {
      TILEWISE_UNROLL for (Vector& sum : row) sum = hn::Zero(floats);
    }
    for (int64_t tap = begin; tap < end; ++tap) {
      const float* source = job.input + job.offsets[tap] + first;
      TILEWISE_UNROLL for (int v = 0; v < vectors; ++v) {
        const Vector pixels = Whole::load(source + v * lanes);
        TILEWISE_UNROLL for (int k = 0; k < Outputs; ++k) {
          sums[k][v] = hn::MulAdd(pixels, splat(job.weights[k * job.taps + tap]), sums[k][v]);
        }
      }
    }
    TILEWISE_UNROLL for (int k = 0; k < Outputs; ++k) {
      TILEWISE_UNROLL for (int v = 0; v < vectors; ++v) {
        float* target = job.output + k * job.output_stride + first + v * lanes;
        Whole::store(begin == 0 ? sums[k][v] : sums[k][v] + Whole::load(target), target);
      }
    }
  };
  for (int64_t first = 0; first < job.count; first += vectors * lanes) {
    for (int64_t tap = 0; tap < job.taps; tap += taps_per_pass)
      add_taps(first, tap, smaller(tap + taps_per_pass, job.taps));
  }
}

void correlate(const Correlation& job) {
  const FloatMode mode(Denormals::flush);
  static_assert(most_correlated_outputs == 4);
  switch (job.outputs) {
    case 1: return correlate_outputs<1>(job);
    case 2: return correlate_outputs<2>(job);
    case 3: return correlate_outputs<3>(job);
    default: return correlate_outputs<4>(job);
  }
}

}  // namespace
}  // namespace tilewise::cpu
