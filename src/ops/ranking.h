// The order in which TopIndices and NonMaxSuppression put elements.
#pragma once

#include <tilewise/operators.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>

namespace tilewise {

struct Ranking {
  bool largest = true;
  bool nan_first = true;  ///< or else last
};

inline Ranking ranking_of(const TopIndices& op) { return {op.largest, op.largest || op.nan_first}; }

/// Whether `a` comes before `b` wherever the two lie.
template <typename T>
bool beats(T a, T b, Ranking ranking) {
  return !std::isnan(ranking.nan_first ? b : a) && !(ranking.largest ? a <= b : a >= b);
}

template <typename T>
struct Ranked {
  T value;
  int64_t index;
};

/// Moves the best `count` to the front, best first. Of equal values the lower index is better.
template <typename T>
void sort_best(std::span<Ranked<T>> entries, int64_t count, Ranking ranking) {
  const auto comes_first = [ranking](const Ranked<T>& a, const Ranked<T>& b) {
    return a.index < b.index ? !beats(b.value, a.value, ranking) : beats(a.value, b.value, ranking);
  };
  std::nth_element(entries.begin(), entries.begin() + count, entries.end(), comes_first);
  std::sort(entries.begin(), entries.begin() + count, comes_first);
}

}  // namespace tilewise
