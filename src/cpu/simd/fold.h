// Reductions, and the two operators that are a few reductions of a row: softmax and LayerNorm.
#pragma once

#include "cpu/simd/activation.h"

namespace tilewise::cpu {
namespace {

template <FoldFunction Function>
struct Folder {
  static Vector neutral() {
    if constexpr (Function == FoldFunction::min) return splat(infinity);
    if constexpr (Function == FoldFunction::max) return splat(-infinity);
    return hn::Zero(floats);
  }
  /// What a value contributes.
  static Vector term(Vector x, Vector mean) {
    return Function == FoldFunction::squared_deviation ? (x - mean) * (x - mean) : x;
  }
  static Vector merge(Vector a, Vector b) {
    if constexpr (Function == FoldFunction::min) return minimum(a, b);
    if constexpr (Function == FoldFunction::max) return maximum(a, b);
    return a + b;
  }
  static float merge_lanes(Vector v) {
    if constexpr (Function == FoldFunction::min || Function == FoldFunction::max) {
      if (!hn::AllFalse(floats, hn::IsNaN(v))) return __builtin_nanf("");
      return hn::GetLane(Function == FoldFunction::min ? hn::MinOfLanes(floats, v)
                                                       : hn::MaxOfLanes(floats, v));
    }
    return hn::GetLane(hn::SumOfLanes(floats, v));
  }
};

template <typename Body>
HWY_INLINE auto with_folder(FoldFunction function, const Body& body) {
  switch (function) {
    case FoldFunction::sum: return body(Folder<FoldFunction::sum>{});
    case FoldFunction::min: return body(Folder<FoldFunction::min>{});
    case FoldFunction::max: return body(Folder<FoldFunction::max>{});
    default: return body(Folder<FoldFunction::squared_deviation>{});
  }
}

/// Independent results in flight, to hide the latency of merging.
constexpr int fold_chains = 4;

template <int Vectors, typename F, typename Access>
HWY_INLINE void fold_channels(const Fold& fold, int64_t channel, F /*folder*/, Access access) {
  Vector results[Vectors];
  Vector means[Vectors];
  TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
    results[v] = F::neutral();
    means[v] = fold.means != nullptr ? access.load(fold.means + channel + v * lanes) : results[v];
  }
  for (int64_t y = 0; y < fold.rows; ++y) {
    const float* pixel = fold.input.data + y * fold.input.row_stride + channel;
    for (int64_t x = 0; x < fold.columns; ++x, pixel += fold.input.pixel_stride) {
      TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
        results[v] = F::merge(results[v], F::term(access.load(pixel + v * lanes), means[v]));
      }
    }
  }
  TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
    if (fold.divisor != 1) results[v] /= splat(fold.divisor);
    access.store(results[v], fold.output + channel + v * lanes);
  }
}

TILEWISE_KERNEL void fold_pixels(const Fold& fold) {
  with_folder(fold.function, [&](auto folder) {
    int64_t first = 0;
    for (; first + fold_chains * lanes <= fold.channels; first += fold_chains * lanes) {
      fold_channels<fold_chains>(fold, first, folder, Whole{});
    }
    for_each_vector(fold.channels - first, [&](int64_t c, auto access) {
      fold_channels<1>(fold, first + c, folder, access);
    });
  });
}

template <typename F>
HWY_INLINE float fold_values(const float* values, int64_t count, float mean = 0) {
  const auto term = [&](int64_t i, auto access) {
    return F::term(access.load(values + i), splat(mean));
  };
  // Sums go block by block, so that their error grows slowly with the count.
  constexpr int64_t stride = fold_chains * lanes;
  const int64_t whole = count / stride * stride;
  Vector total = F::neutral();
  for (int64_t block = 0; block < whole; block += 64 * stride) {
    Vector chains[fold_chains];
    TILEWISE_UNROLL for (Vector& chain : chains) chain = F::neutral();
    const int64_t end = smaller(block + 64 * stride, whole);
    for (int64_t first = block; first < end; first += stride) {
      TILEWISE_UNROLL for (int i = 0; i < fold_chains; ++i) {
        chains[i] = F::merge(chains[i], term(first + i * lanes, Whole{}));
      }
    }
    TILEWISE_UNROLL for (int i = 1; i < fold_chains; ++i) {
      chains[0] = F::merge(chains[0], chains[i]);
    }
    total = F::merge(total, chains[0]);
  }
  for_each_vector(count - whole, [&](int64_t i, auto access) {
    total = F::merge(total, access.blank_rest(term(whole + i, access), F::neutral()));
  });
  return F::merge_lanes(total);
}

TILEWISE_KERNEL float fold_run(FoldFunction function, const float* values, int64_t count,
                               float mean) {
  return with_folder(function, [&]<typename F>(F) { return fold_values<F>(values, count, mean); });
}

/// A maximum that may miss a NaN, and is the quicker for it.
struct LooseMax {
  static Vector neutral() { return splat(-infinity); }
  static Vector term(Vector x, Vector /*mean*/) { return x; }
  static Vector merge(Vector a, Vector b) { return hn::Max(a, b); }
  static float merge_lanes(Vector v) { return hn::GetLane(hn::MaxOfLanes(floats, v)); }
};

/// A NaN reaches every output through the sum. The powers are 2^32 times too large until the last
/// product, so that a denormal result is right. A masked score gives a power of exactly 0.
TILEWISE_KERNEL void softmax_row(const float* input, float* output, int64_t count) {
  const Vector largest = splat(fold_values<LooseMax>(input, count));
  const auto power = [&](const auto& x) {
    return decay<32>(each([&](Vector v) { return at_most(splat(110.2F), largest - v); }, x),
                     [](Vector mantissa, Vector scale) { return mantissa * scale; });
  };
  int64_t done = 0;
  for (; done + Batch::floats <= count; done += Batch::floats) {
    store_batch(power(load_batch(input + done)), output + done);
  }
  for_each_vector(count - done, [&](int64_t i, auto access) {
    access.store(power(access.load(input + done + i)), output + done + i);
  });
  const Vector scale = splat(1 / fold_values<Folder<FoldFunction::sum>>(output, count));
  for_each_vector(count, [&](int64_t i, auto access) {
    access.store(access.load(output + i) * scale, output + i);
  });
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
  const float mean = fold_values<Folder<FoldFunction::sum>>(row.input, row.count) / count;
  const float variance =
      fold_values<Folder<FoldFunction::squared_deviation>>(row.input, row.count, mean) / count;
  const Divider over_deviation(hn::Sqrt(splat(variance + row.epsilon)));
  for_each_vector(row.count, [&](int64_t i, auto access) {
    const Vector standard = over_deviation(access.load(row.input + i) - splat(mean));
    const Vector shift = row.shift != nullptr ? access.load(row.shift + i) : hn::Zero(floats);
    access.store(hn::MulAdd(standard, access.load(row.scale + i), shift), row.output + i);
  });
}

}  // namespace
}  // namespace tilewise::cpu
