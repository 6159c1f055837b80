// Reductions, and LayerNorm, which is a few reductions of a row.
#pragma once

#include "cpu/simd/activation.h"

namespace tilewise::cpu {
namespace {

template <ReduceFunction Function>
struct Reducer {
  static Vector neutral() {
    if constexpr (Function == ReduceFunction::min) return splat(infinity);
    if constexpr (Function == ReduceFunction::max) return splat(-infinity);
    return hn::Zero(floats);
  }
  /// What a value contributes.
  static Vector term(Vector x, Vector mean) {
    return Function == ReduceFunction::squared_deviation ? (x - mean) * (x - mean) : x;
  }
  static Vector merge(Vector a, Vector b) {
    if constexpr (Function == ReduceFunction::min) return minimum(a, b);
    if constexpr (Function == ReduceFunction::max) return maximum(a, b);
    return a + b;
  }
  static float merge_lanes(Vector v) {
    if constexpr (Function == ReduceFunction::min || Function == ReduceFunction::max) {
      if (!hn::AllFalse(floats, hn::IsNaN(v))) return __builtin_nanf("");
      return hn::GetLane(Function == ReduceFunction::min ? hn::MinOfLanes(floats, v)
                                                         : hn::MaxOfLanes(floats, v));
    }
    return hn::GetLane(hn::SumOfLanes(floats, v));
  }
};

template <typename Body>
HWY_INLINE auto with_reducer(ReduceFunction function, const Body& body) {
  switch (function) {
    case ReduceFunction::sum: return body(Reducer<ReduceFunction::sum>{});
    case ReduceFunction::min: return body(Reducer<ReduceFunction::min>{});
    case ReduceFunction::max: return body(Reducer<ReduceFunction::max>{});
    default: return body(Reducer<ReduceFunction::squared_deviation>{});
  }
}

/// Independent results in flight, to hide the latency of merging.
constexpr int reduce_chains = 4;

template <int Vectors, typename F, typename Access>
HWY_INLINE void reduce_channels(const PixelReduction& job, int64_t channel, F /*reducer*/,
                                Access access) {
  Vector results[Vectors];
  Vector means[Vectors];
  TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
    results[v] = F::neutral();
    means[v] = job.means != nullptr ? access.load(job.means + channel + v * lanes) : results[v];
  }
  for (int64_t y = 0; y < job.rows; ++y) {
    const float* pixel = job.input.data + y * job.input.row_stride + channel;
    for (int64_t x = 0; x < job.columns; ++x, pixel += job.input.pixel_stride) {
      TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
        results[v] = F::merge(results[v], F::term(access.load(pixel + v * lanes), means[v]));
      }
    }
  }
  TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
    if (job.divisor != 1) results[v] /= splat(job.divisor);
    access.store(results[v], job.output + channel + v * lanes);
  }
}

/// For a row of so few pixels that the loop over them would cost more than their terms.
template <int Pixels, typename F>
HWY_INLINE void merge_few(const PixelReduction& job, F /*reducer*/) {
  for (int64_t repeat = 0; repeat < job.repeats; ++repeat) {
    const float* input = job.input.data + repeat * job.input_step;
    for_each_vector(job.channels, [&](int64_t c, auto access) {
      Vector result = access.load(input + c);
      TILEWISE_UNROLL for (int x = 1; x < Pixels; ++x) {
        result = F::merge(result, access.load(input + x * job.input.pixel_stride + c));
      }
      access.store(result, job.output + repeat * job.output_step + c);
    });
  }
}

template <typename F>
HWY_INLINE float reduce_values(const float* values, int64_t count, float mean = 0) {
  const auto term = [&](int64_t i, auto access) {
    return F::term(access.load(values + i), splat(mean));
  };
  // Sums go block by block, so that their error grows slowly with the count.
  constexpr int64_t stride = reduce_chains * lanes;
  const int64_t whole = count / stride * stride;
  Vector total = F::neutral();
  for (int64_t block = 0; block < whole; block += 64 * stride) {
    Vector chains[reduce_chains];
    TILEWISE_UNROLL for (Vector& chain : chains) chain = F::neutral();
    const int64_t end = smaller(block + 64 * stride, whole);
    for (int64_t first = block; first < end; first += stride) {
      TILEWISE_UNROLL for (int i = 0; i < reduce_chains; ++i) {
        chains[i] = F::merge(chains[i], term(first + i * lanes, Whole{}));
      }
    }
    TILEWISE_UNROLL for (int i = 1; i < reduce_chains; ++i) {
      chains[0] = F::merge(chains[0], chains[i]);
    }
    total = F::merge(total, chains[0]);
  }
  for_each_vector(count - whole, [&](int64_t i, auto access) {
    total = F::merge(total, access.blank_rest(term(whole + i, access), F::neutral()));
  });
  return F::merge_lanes(total);
}

/// For a row of pixels of one channel, with no gaps.
template <typename F>
HWY_INLINE void reduce_runs(const PixelReduction& job, F /*reducer*/) {
  for (int64_t i = 0; i < job.repeats; ++i) {
    const float total = reduce_values<F>(job.input.data + i * job.input_step, job.columns);
    job.output[i * job.output_step] = job.divisor != 1 ? total / job.divisor : total;
  }
}

TILEWISE_KERNEL void reduce_pixels(const PixelReduction& arguments) {
  PixelReduction job = arguments;  // a copy, which no store can alias
  const bool is_plain = job.rows == 1 && job.divisor == 1 && job.means == nullptr;
  const bool is_run =
      job.rows == 1 && job.channels == 1 && job.input.pixel_stride == 1 && job.means == nullptr;
  with_reducer(job.function, [&](auto reducer) {
    if (is_run) return reduce_runs(job, reducer);
    if (is_plain && job.columns == 2) return merge_few<2>(job, reducer);
    if (is_plain && job.columns == 3) return merge_few<3>(job, reducer);
    for (; job.repeats > 0;
         --job.repeats, job.input.data += job.input_step, job.output += job.output_step) {
      int64_t first = 0;
      for (; first + reduce_chains * lanes <= job.channels; first += reduce_chains * lanes) {
        reduce_channels<reduce_chains>(job, first, reducer, Whole{});
      }
      if (first + 2 * lanes <= job.channels) {
        reduce_channels<2>(job, first, reducer, Whole{});
        first += 2 * lanes;
      }
      for_each_vector(job.channels - first, [&](int64_t c, auto access) {
        reduce_channels<1>(job, first + c, reducer, access);
      });
    }
  });
}

TILEWISE_KERNEL float reduce_run(ReduceFunction function, const float* values, int64_t count,
                                 float mean) {
  return with_reducer(function,
                      [&]<typename F>(F) { return reduce_values<F>(values, count, mean); });
}

TILEWISE_KERNEL int64_t find_value(const float* values, int64_t count, float value) {
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const auto matches = Whole::load(values + i) == splat(value);
    if (!hn::AllFalse(floats, matches)) return i + hn::FindFirstTrue(floats, matches);
  }
  while (i < count && values[i] != value) ++i;
  return i;
}

/// Divides by one number. As in a division, a quotient that is a float comes out exactly.
class Divider {
 public:
  explicit Divider(Vector divisor) : divisor_(divisor), reciprocal_(splat(1) / divisor) {}

  Vector operator()(Vector x) const {
    if constexpr (!HWY_NATIVE_FMA) return x / divisor_;
    const Vector estimate = x * reciprocal_;
    // An infinite divisor gives an estimate of 0, and 0 times infinity is NaN.
    const Vector remainder = hn::NegMulAdd(estimate, at_most(splat(0x1p127F), divisor_), x);
    return hn::MulAdd(remainder, reciprocal_, estimate);
  }

 private:
  Vector divisor_;
  Vector reciprocal_;
};

TILEWISE_KERNEL void layer_norm_row(const LayerNormRow& arguments) {
  const LayerNormRow row = arguments;  // a copy, which no store can alias
  const auto count = static_cast<float>(row.count);
  const float mean =
      row.rms ? 0 : reduce_values<Reducer<ReduceFunction::sum>>(row.input, row.count) / count;
  const float variance =
      reduce_values<Reducer<ReduceFunction::squared_deviation>>(row.input, row.count, mean) / count;
  const Divider over_deviation(hn::Sqrt(splat(variance + row.epsilon)));
  for_each_vector(row.count, [&](int64_t i, auto access) {
    const Vector standard = over_deviation(access.load(row.input + i) - splat(mean));
    const Vector shift = row.shift != nullptr ? access.load(row.shift + i) : hn::Zero(floats);
    access.store(hn::MulAdd(standard, access.load(row.scale + i), shift), row.output + i);
  });
}

}  // namespace
}  // namespace tilewise::cpu
