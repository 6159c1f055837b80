// Floats with few significant bits, on which arithmetic is often exact.
#pragma once

#include <cmath>

namespace tilewise {

inline bool has_at_most_bits(double value, int bits) {
  int exponent = 0;
  const double significand = std::ldexp(std::frexp(value, &exponent), bits);
  return significand == std::floor(significand);
}

/// Only these have an exact reciprocal.
inline bool is_power_of_two(double value) { return has_at_most_bits(value, 1); }

}  // namespace tilewise
