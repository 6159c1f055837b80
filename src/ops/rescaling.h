// The one rounding of fixed-point arithmetic, from an exact integer to an element.
#pragma once

#include <tilewise/operators.h>

namespace tilewise {

/// round(value * multiplier / (divisor << shift)), which then saturates or keeps its low bits.
struct Rescaling {
  int32_t multiplier = 1;
  int32_t divisor = 1;
  int32_t shift = 0;
  ScaledMultiply::Rounding rounding = ScaledMultiply::Rounding::half_even;
  bool saturates = true;
  int32_t low = 0;
  int32_t high = 0;
};

}  // namespace tilewise
