// Integer arithmetic on sizes. Divisors are positive.
#pragma once

#include <cstdint>

#include "core/fail.h"

namespace tilewise {

constexpr int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b > 0 ? 1 : 0); }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }
/// The remainder that is never negative.
constexpr int64_t modulo(int64_t a, int64_t b) { return a - floor_div(a, b) * b; }

/// The size of the parts when `total` is cut into the fewest equal parts of at most `limit`.
constexpr int64_t even_part(int64_t total, int64_t limit) {
  return total <= limit ? total : ceil_div(total, ceil_div(total, limit));
}

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "the size {} + {} is too large", a, b);
  return sum;
}

inline int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "the size {} x {} is too large", a, b);
  return product;
}

}  // namespace tilewise
