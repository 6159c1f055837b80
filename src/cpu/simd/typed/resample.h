// Weighted sums for Resize and the sampling operators, in floats or doubles. Each product and sum
// is rounded on its own and in order, so doubles give the bits that the reference has.
#pragma once

#include "cpu/simd/typed/elements.h"

namespace tilewise::cpu {
namespace {

template <typename T>
constexpr int64_t lanes_of = HWY_MAX_BYTES / sizeof(T);

/// Blends from `done` on, in vectors of `Lanes` while they fit, and then in narrower ones.
template <int64_t Lanes, typename T, typename Join, typename Finish>
HWY_INLINE void blend_from(const Blend<T>& job, int64_t done, const Join& join,
                           const Finish& finish) {
  constexpr hn::CappedTag<T, Lanes> tag;
  const auto blend = [&]<int Vectors>() {
    const auto term = [&](int64_t index, int v) {
      return hn::Set(tag, job.weights[index]) * hn::LoadU(tag, job.lines[index] + done + v * Lanes);
    };
    hn::Vec<decltype(tag)> totals[Vectors];
    TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) totals[v] = term(0, v);
    for (int64_t index = 1; index < job.terms; ++index) {
      TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) totals[v] = join(totals[v], term(index, v));
    }
    TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
      hn::StoreU(finish(totals[v]), tag, job.target + done + v * Lanes);
    }
    done += Vectors * Lanes;
  };
  if constexpr (Lanes == lanes_of<T>) {
    while (done + 4 * Lanes <= job.count) blend.template operator()<4>();
  }
  while (done + Lanes <= job.count) blend.template operator()<1>();
  if constexpr (Lanes > 1) blend_from<(Lanes > 4 ? 4 : 1)>(job, done, join, finish);
}

template <typename T>
TILEWISE_KERNEL void blend_lines(const Blend<T>& arguments) {
  const Blend<T> job = arguments;  // a copy, which no store can alias
  const auto add = [](auto a, auto b) { return a + b; };
  const auto larger = [](auto a, auto b) {
    return hn::IfThenElse(hn::Or(b > a, hn::IsNaN(b)), b, a);
  };
  const auto same = [](auto x) { return x; };
  const auto rounded = [](auto x) { return hn::Round(x); };
  switch (job.result) {
    case Blend<T>::Result::sum: return blend_from<lanes_of<T>>(job, 0, add, same);
    case Blend<T>::Result::rounded_sum: return blend_from<lanes_of<T>>(job, 0, add, rounded);
    case Blend<T>::Result::largest_term: return blend_from<lanes_of<T>>(job, 0, larger, same);
  }
}

/// The vectors lie along each pixel. The last runs on into the next pixel, which overwrites that.
template <int64_t Lanes, typename T>
HWY_INLINE void resample_pixels(const LineResampling<T>& job, int64_t taps, int64_t channels) {
  constexpr hn::CappedTag<T, Lanes> tag;
  constexpr int64_t step = lanes_of<T>;
  for (int64_t x = 0; x < job.pixels; ++x) {
    const T* weights = job.weights + x / step * step * job.taps + x % step;
    const T* source = job.source + job.firsts[x] * job.depth;
    for (int64_t c = 0; c < channels; c += Lanes) {
      auto sum = hn::Zero(tag);
      for (int64_t tap = 0; tap < taps; ++tap) {
        const T weight = weights[tap * step];
        if (weight != 0) sum += hn::Set(tag, weight) * hn::LoadU(tag, source + tap * job.depth + c);
      }
      hn::StoreU(sum, tag, job.target + x * job.depth + c);
    }
  }
}

/// For pixels of one element. Where those of a vector lie close, a shuffle does for a gather.
template <bool IsCompact, typename T>
HWY_INLINE void resample_elements(const LineResampling<T>& job) {
  constexpr hn::ScalableTag<T> tag;
  constexpr hn::RebindToSigned<decltype(tag)> places;
  constexpr hn::Rebind<int32_t, decltype(tag)> narrow_places;
  const T* weights = job.weights;
  for (int64_t x = 0; x < job.pixels; x += lanes_of<T>) {
    const auto firsts = [&] {
      if constexpr (sizeof(T) == 4)
        return hn::LoadU(places, job.firsts + x);
      else
        return hn::PromoteTo(places, hn::LoadU(narrow_places, job.firsts + x));
    }();
    const auto values_at = [&](const T* source) {
      if constexpr (!IsCompact) return hn::GatherIndex(tag, source, firsts);
      const auto picks = hn::IndicesFromVec(tag, firsts - hn::Set(places, job.firsts[x]));
      return hn::TableLookupLanes(hn::LoadU(tag, source + job.firsts[x]), picks);
    };
    auto sum = hn::Zero(tag);
    for (int64_t tap = 0; tap < job.taps; ++tap, weights += lanes_of<T>) {
      const auto weight = hn::LoadU(tag, weights);
      sum += weight * hn::IfThenZeroElse(weight == hn::Zero(tag), values_at(job.source + tap));
    }
    hn::StoreU(sum, tag, job.target + x);
  }
}

template <typename T>
TILEWISE_KERNEL void resample_line(const LineResampling<T>& arguments) {
  const LineResampling<T> job = arguments;  // a copy, which no store can alias
  // A colour picture gets loops whose counts the compiler knows.
  constexpr int64_t few = lanes_of<T> < 4 ? lanes_of<T> : 4;
  if (job.depth > 1 && job.depth <= few)
    return job.taps == 2 ? resample_pixels<few>(job, 2, few)
                         : resample_pixels<few>(job, job.taps, few);
  if (job.depth > 1) return resample_pixels<lanes_of<T>>(job, job.taps, job.depth);
  job.is_compact ? resample_elements<true>(job) : resample_elements<false>(job);
}

}  // namespace
}  // namespace tilewise::cpu
