// The search for the best elements, on keys that stand for any type and either direction.
#pragma once

#include "cpu/simd/typed/elements.h"

namespace tilewise::cpu {
namespace {

constexpr int64_t least_key = hwy::LimitsMin<int64_t>();

/// An integer in the order of the numbers.
template <typename T>
HWY_INLINE int64_t ordinal_of(T value) {
  if constexpr (is_real<T>) {
    using Bits = hwy::MakeSigned<T>;
    const auto bits = __builtin_bit_cast(Bits, value + 0);  // The sum turns -0 into 0.
    return bits < 0 ? bits ^ hwy::LimitsMax<Bits>() : bits;
  } else {
    return static_cast<int64_t>(value) ^ (std::is_same_v<T, uint64_t> ? least_key : 0);
  }
}

template <typename T>
TILEWISE_KERNEL void make_keys(const RankKeys& arguments) {
  const RankKeys job = arguments;  // a copy, which no store can alias
  const int64_t flip = job.largest ? 0 : -1;
  const int64_t nan_key = job.nan_first ? ~least_key : least_key;
  const auto convert = [&](int64_t stride) {
    TILEWISE_INDEPENDENT for (int64_t i = 0; i < job.count; ++i) {
      const T value = static_cast<const T*>(job.values)[i * stride];
      int64_t key = ordinal_of(value) ^ flip;
      if constexpr (is_real<T>) key = __builtin_isnan(value) ? nan_key : key;
      job.keys[i] = key;
    }
  };
  job.stride == 1 ? convert(1) : convert(job.stride);
}

Microkernel<RankKeys> key_kernel(DType type) {
  return for_number(type, []<typename T>(T) -> Microkernel<RankKeys> { return make_keys<T>; });
}

TILEWISE_KERNEL int64_t first_above(const int64_t* keys, int64_t count, int64_t bar) {
  constexpr hn::ScalableTag<int64_t> tag;
  constexpr auto step = static_cast<int64_t>(hn::MaxLanes(tag));
  int64_t i = 0;
  for (; i + step <= count; i += step) {
    const auto above = hn::LoadU(tag, keys + i) > hn::Set(tag, bar);
    if (!hn::AllFalse(tag, above)) return i + hn::FindFirstTrue(tag, above);
  }
  while (i < count && keys[i] <= bar) ++i;
  return i;
}

TILEWISE_KERNEL int64_t first_largest(const int64_t* keys, int64_t count) {
  const int64_t largest = join_terms<Maximum, int64_t>(count, [&](int64_t i) { return keys[i]; });
  return largest == least_key ? 0 : first_above(keys, count, largest - 1);
}

/// An insertion sort across the lists: from the rank that a key takes, the others move down.
TILEWISE_KERNEL void enter_keys(Leaderboard& board, int64_t ranks, int64_t lists, int64_t* keys,
                                int64_t place) {
  int64_t places[leaderboard_lists];
  for (int64_t i = 0; i < lists; ++i) places[i] = place;
  for (int64_t rank = 0; rank < smaller(ranks, place); ++rank) {
    TILEWISE_INDEPENDENT for (int64_t i = 0; i < lists; ++i) {
      const int64_t key = keys[i];
      const int64_t key_place = places[i];
      const int64_t held = board.keys[rank][i];
      const int64_t held_place = board.places[rank][i];
      const bool moves_in = (key > held) | (key_place != place);
      const int64_t swaps = moves_in ? -1 : 0;
      const int64_t key_change = (key ^ held) & swaps;
      const int64_t place_change = (key_place ^ held_place) & swaps;
      board.keys[rank][i] = held ^ key_change;
      board.places[rank][i] = held_place ^ place_change;
      keys[i] = key ^ key_change;
      places[i] = key_place ^ place_change;
    }
  }
  if (place >= ranks) return;
  __builtin_memcpy(board.keys[place], keys, lists * sizeof *keys);
  __builtin_memcpy(board.places[place], places, lists * sizeof *places);
}

}  // namespace
}  // namespace tilewise::cpu
