// The fraction that a float scale stands for.
#pragma once

#include <cmath>

namespace tilewise {

/// Two whole numbers. A scaled value is found with one division, so a tie is seen to be one.
struct Fraction {
  double numerator = 1;
  double denominator = 1;
};

/// The first convergent of the scale's continued fraction that rounds to it.
inline Fraction simplest_fraction(float scale) {
  Fraction previous{1, 0};
  Fraction current{std::floor(scale), 1};
  double dividend = 1;
  double remainder = scale - current.numerator;
  while (remainder != 0 && static_cast<float>(current.numerator / current.denominator) != scale) {
    const double rest = std::fmod(dividend, remainder);
    const double term = std::round((dividend - rest) / remainder);
    const Fraction next{term * current.numerator + previous.numerator,
                        term * current.denominator + previous.denominator};
    previous = current;
    current = next;
    dividend = remainder;
    remainder = rest;
  }
  return current;
}

}  // namespace tilewise
