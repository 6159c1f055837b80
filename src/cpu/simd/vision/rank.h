// Medians, minima and maxima over neighbourhoods. They give no thought to NaN, which would double
// their time: it is noticed as rows are copied, and spread afterwards.
//
// Each pass over a row prefetches what the next will touch, so that the memory is never idle.
#pragma once

#include "core/prefetch.h"
#include "cpu/simd/vision/pixels.h"

namespace tilewise::cpu {
namespace {

/// Batcher's merge exchange, which sorts any number of values.
template <int size>
struct SortingNetwork {
  int pairs[size * size][2]{};
  int count = 0;

  constexpr SortingNetwork() {
    int top = 1;
    while (2 * top < size) top *= 2;
    for (int bit = top; bit > 0; bit /= 2) {
      add_pass(bit, 0, bit);
      for (int span = top; span > bit; span /= 2) add_pass(bit, bit, span - bit);
    }
  }

  constexpr void add_pass(int bit, int wanted, int distance) {
    for (int i = 0; i + distance < size; ++i) {
      if ((i & bit) != wanted) continue;
      pairs[count][0] = i;
      pairs[count++][1] = i + distance;
    }
  }
};

template <int size>
constexpr SortingNetwork<size> sorting_network;

template <int size, int next = 0, typename V>
HWY_INLINE void sort_vectors(V (&v)[size]) {
  if constexpr (next < sorting_network<size>.count) {
    constexpr int i = sorting_network<size>.pairs[next][0];
    constexpr int j = sorting_network<size>.pairs[next][1];
    const V low = hn::Min(v[i], v[j]);
    v[j] = hn::Max(v[i], v[j]);
    v[i] = low;
    sort_vectors<size, next + 1>(v);
  }
}

/// The compiler drops all of a sort that the middle value does not depend on.
constexpr auto median_of = []<typename V, int size>(V (&v)[size]) {
  sort_vectors(v);
  return v[size / 2];
};

template <bool is_max>
constexpr auto extreme_of = []<typename V, int size>(V (&v)[size]) {
  V best = v[0];
  TILEWISE_UNROLL for (int t = 1; t < size; ++t) best =
      is_max ? hn::Max(best, v[t]) : hn::Min(best, v[t]);
  return best;
};

/// Fills `target` with a function of `first` and the taps from `next` on, the last of which is
/// repeated if there are too few.
template <int size, typename T, typename Function>
TILEWISE_KERNEL void combine_taps(const FilterRow<T>& row, const T* first, int64_t next, T* target,
                                  Function function) {
  constexpr hn::ScalableTag<T> tag;
  const T* upcoming = target == row.output ? row.upcoming : row.output;
  const T* taps[size] = {first};
  TILEWISE_UNROLL for (int t = 1; t < size; ++t) taps[t] =
      row.taps[smaller(next + t, row.tap_count) - 1];
  fill_row(tag, target, row.count, [&](int64_t offset) {
    prefetch_line(upcoming + offset);
    hn::Vec<decltype(tag)> v[size];
    TILEWISE_UNROLL for (int t = 0; t < size; ++t) v[t] = load_once(tag, taps[t] + offset);
    return function(v);
  });
}

/// Turns the bits of pixels into signed integers of the same order, and back.
template <typename D>
HWY_INLINE hn::Vec<D> flip_order(D tag, hn::Vec<D> bits) {
  using Key = hn::TFromD<D>;
  if constexpr (sizeof(Key) == 1) {
    return hn::Xor(bits, hn::Set(tag, hwy::LimitsMin<Key>()));
  } else {
    return hn::Xor(bits, hn::And(hn::BroadcastSignBit(bits), hn::Set(tag, hwy::LimitsMax<Key>())));
  }
}

/// Whether `count(first, end)` over all the taps comes to at most half of them. Bytes are counted
/// 255 at a time, and added up in wider lanes.
template <typename D, typename Count>
HWY_INLINE auto is_at_most_half(D tag, int64_t taps, const Count& count) {
  if constexpr (sizeof(hn::TFromD<D>) > 1) {
    return hn::Lt(count(0, taps), hn::Set(tag, static_cast<int32_t>(taps / 2 + 1)));
  } else {
    constexpr hn::Repartition<uint16_t, D> pairs;
    auto even = hn::Set(pairs, static_cast<uint16_t>(-1 - taps / 2));
    auto odd = even;
    for (int64_t first = 0; first < taps; first += 255) {
      const auto both = hn::BitCast(pairs, count(first, smaller(first + 255, taps)));
      even += both & hn::Set(pairs, 255);
      odd += hn::ShiftRight<8>(both);
    }
    const auto signs = hn::ShiftRight<8>(even) | (odd & hn::Set(pairs, 0xFF00));
    return hn::Lt(hn::BitCast(tag, signs), hn::Zero(tag));
  }
}

/// Finds the bits of the median from the highest down, by counting the taps below each guess.
template <typename T>
TILEWISE_KERNEL void median_by_bisection(const FilterRow<T>& given) {
  constexpr hn::ScalableTag<T> tag;
  constexpr hn::RebindToSigned<decltype(tag)> keys;
  constexpr int64_t width = lanes_of<decltype(tag)>;
  using Key = hwy::MakeSigned<T>;
  const FilterRow<T> row = given;
  fill_row(tag, row.output, row.count, [&](int64_t offset) {
    for (int64_t t = 0; t < row.tap_count; ++t) {
      const auto v = hn::LoadU(tag, row.taps[t] + offset);
      const auto key = flip_order(keys, hn::BitCast(keys, v));
      hn::StoreU(hn::BitCast(tag, key), tag, row.scratch + t * width);
    }
    auto found = hn::Set(keys, hwy::LimitsMin<Key>());
    for (int bit = 8 * sizeof(T) - 1; bit >= 0; --bit) {
      const auto guess = hn::Xor(found, hn::Set(keys, static_cast<Key>(1U << bit)));
      const auto count_below = [&](int64_t first, int64_t end) {
        auto count = hn::Zero(keys);
        _Pragma("GCC unroll 4") for (int64_t t = first; t < end; ++t) {
          const auto key = hn::BitCast(keys, hn::LoadU(tag, row.scratch + t * width));
          count -= hn::VecFromMask(keys, hn::Lt(key, guess));
        }
        return count;
      };
      found = hn::IfThenElse(is_at_most_half(keys, row.tap_count, count_below), guess, found);
    }
    return hn::BitCast(tag, flip_order(keys, found));
  });
}

/// Once its rows are sorted too, such a square has its median among three: that of the
/// antidiagonal, the greatest just above it and the least just below. It holds for sides 3 and 5.
template <typename V, int side>
HWY_INLINE V median_of_sorted_columns(V (&square)[side][side]) {
  V above[side - 1];
  V along[side];
  V below[side - 1];
  TILEWISE_UNROLL for (int y = 0; y < side; ++y) {
    sort_vectors(square[y]);
    const int x = side - 1 - y;
    along[y] = square[y][x];
    if (x > 0) above[y] = square[y][x - 1];
    if (y > 0) below[y - 1] = square[y][x + 1];
  }
  if constexpr (side == 3) return median_of(along);
  V candidates[] = {extreme_of<true>(above), median_of(along), extreme_of<false>(below)};
  return median_of(candidates);
}

/// Any 9 or 25 values may be taken for a square, which needs fewer comparisons than sorting them.
template <int side>
constexpr auto median_as_square = []<typename V>(V (&v)[side * side]) {
  V square[side][side];
  TILEWISE_UNROLL for (int x = 0; x < side; ++x) {
    V column[side];
    TILEWISE_UNROLL for (int y = 0; y < side; ++y) column[y] = v[x * side + y];
    sort_vectors(column);
    TILEWISE_UNROLL for (int y = 0; y < side; ++y) square[y][x] = column[y];
  }
  return median_of_sorted_columns(square);
};

template <typename T>
void median_row(const FilterRow<T>& row) {
  const T* first = row.taps[0];
  if (row.tap_count == 5) return combine_taps<5>(row, first, 1, row.output, median_of);
  if (row.tap_count == 9) return combine_taps<9>(row, first, 1, row.output, median_as_square<3>);
  if (row.tap_count == 25) return combine_taps<25>(row, first, 1, row.output, median_as_square<5>);
  median_by_bisection(row);
}

/// Each column is sorted once, for all the squares that it is part of.
template <typename T>
TILEWISE_KERNEL void median_of_squares(const SquareRow<T>& given) {
  constexpr int side = square_side;
  constexpr hn::ScalableTag<T> tag;
  using V = hn::Vec<decltype(tag)>;
  const SquareRow<T> row = given;
  const int64_t bordered = row.count + (side - 1) * row.channels;
  for (int64_t offset = 0; offset < bordered; offset += lanes_of<decltype(tag)>) {
    prefetch_line(row.output + offset);
    V column[side];
    TILEWISE_UNROLL for (int y = 0; y < side; ++y) column[y] = load_once(tag, row.rows[y] + offset);
    sort_vectors(column);
    TILEWISE_UNROLL for (int y = 0; y < side; ++y) {
      hn::StoreU(column[y], tag, row.sorted + y * row.pitch + offset);
    }
  }
  fill_row(tag, row.output, row.count, [&](int64_t offset) {
    prefetch_line(row.upcoming + offset);
    V square[side][side];
    TILEWISE_UNROLL for (int y = 0; y < side; ++y) {
      const T* ranked = row.sorted + y * row.pitch + offset;
      TILEWISE_UNROLL for (int x = 0; x < side; ++x) {
        square[y][x] = load_once(tag, ranked + x * row.channels);
      }
    }
    return median_of_sorted_columns(square);
  });
}

/// The median is the number of bytes that at most half of the window is no greater than.
TILEWISE_KERNEL void slide_median(const SlidingMedian& given) {
  constexpr hn::ScalableTag<uint8_t> bytes;
  constexpr hn::ScalableTag<int16_t> words;
  constexpr int64_t parts = 256 / lanes_of<decltype(bytes)>;
  const SlidingMedian row = given;
  uint8_t ramp[512] = {};
  __builtin_memset(ramp + 256, 1, 256);
  const auto at = [&](const uint8_t* bins, int64_t part) {
    return hn::LoadU(bytes, bins + part * 256 / parts);
  };
  const auto even = [&](auto v) { return hn::BitCast(words, v) & hn::Set(words, 255); };
  const auto odd = [&](auto v) {
    return hn::BitCast(words, hn::ShiftRight<8>(hn::BitCast(hn::ScalableTag<uint16_t>(), v)));
  };

  const int64_t bordered = row.width + row.box.width - 1;
  for (int64_t c = 0; c < row.channels; ++c) {
    hn::Vec<decltype(words)> excess[parts][2];
    TILEWISE_UNROLL for (auto& pair : excess) pair[0] = pair[1] =
        hn::Set(words, static_cast<int16_t>(-1 - row.box.height * row.box.width / 2));
    for (int64_t next = 0, x = 1 - row.box.width; x < bordered; ++next, ++x) {
      uint8_t* fresh = row.columns + (c * bordered + next) * 256;
      if (next < bordered) {
        const uint8_t* change = ramp + 256 - row.entering[next * row.channels + c];
        TILEWISE_UNROLL for (int64_t part = 0; part < parts; ++part) {
          const auto counts = at(fresh, part) + at(change, part);
          hn::StoreU(counts, bytes, fresh + part * 256 / parts);
          excess[part][0] += even(counts);
          excess[part][1] += odd(counts);
        }
      }
      if (x < 0 || row.leaving == nullptr) continue;
      uint8_t* old = fresh - (row.box.width - 1) * 256;
      const uint8_t* change = ramp + 256 - row.leaving[x * row.channels + c];
      auto negatives = hn::Zero(words);
      TILEWISE_UNROLL for (int64_t part = 0; part < parts; ++part) {
        negatives += hn::BroadcastSignBit(excess[part][0]) + hn::BroadcastSignBit(excess[part][1]);
        const auto counts = at(old, part);
        hn::StoreU(counts - at(change, part), bytes, old + part * 256 / parts);
        excess[part][0] -= even(counts);
        excess[part][1] -= odd(counts);
      }
      if (x >= row.width) continue;
      // Each lane is small enough that the halves of a sum of pairs do not meet.
      const int32_t sums =
          hn::GetLane(hn::SumOfLanes(integers, hn::BitCast(integers, hn::Neg(negatives))));
      row.output[x * row.channels + c] = static_cast<uint8_t>(sums + (sums >> 16));
    }
  }
}

template <bool is_max, typename T>
void extreme_row(const FilterRow<T>& row) {
  const T* so_far = row.taps[0];
  int64_t next = 1;
  for (; row.tap_count - next > 8; next += 8, so_far = row.scratch) {
    combine_taps<9>(row, so_far, next, row.scratch, extreme_of<is_max>);
  }
  const int64_t left = row.tap_count - next;
  if (left > 4) return combine_taps<9>(row, so_far, next, row.output, extreme_of<is_max>);
  if (left > 2) return combine_taps<5>(row, so_far, next, row.output, extreme_of<is_max>);
  combine_taps<3>(row, so_far, next, row.output, extreme_of<is_max>);
}

template <typename T>
void keep_maxima_row(const FilterRow<T>& row) {
  combine_taps<2>(row, row.taps[0], 1, row.output, [](auto& v) {
    if constexpr (is_byte<T>) {
      return hn::IfThenZeroElse(hn::Lt(v[0], v[1]), v[0]);
    } else {
      return hn::IfThenElseZero(hn::Ge(v[0], v[1]), v[0]);
    }
  });
}

template <typename T>
TILEWISE_KERNEL bool copy_row(const T* source, T* target, int64_t count) {
  constexpr hn::ScalableTag<T> tag;
  // Not a mask, which GCC would move to a general register and back for each vector.
  auto nans = hn::Zero(tag);
  fill_row(tag, target, count, [&](int64_t offset) {
    const auto v = load_from_row(tag, source + offset, count);
    if constexpr (!is_byte<T>) nans = hn::Or(nans, hn::VecFromMask(tag, hn::IsNaN(v)));
    return v;
  });
  return !hn::AllTrue(tag, hn::Eq(nans, hn::Zero(tag)));
}

TILEWISE_KERNEL void spread_nan(const float* tap, float* output, int64_t count) {
  for_each_vector(count, [&](int64_t offset, auto access) {
    const Vector v = access.load(tap + offset);
    access.store(hn::IfThenElse(hn::IsNaN(v), v, access.load(output + offset)), output + offset);
  });
}

}  // namespace
}  // namespace tilewise::cpu
