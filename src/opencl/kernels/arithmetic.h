// Division, square roots and powers that are exact wherever the result is a float. OpenCL lets a
// driver's own be off by 2.5, 3 and 16 units in the last place, which a Floor makes a whole number.
#ifndef TILEWISE_ARITHMETIC_H
#define TILEWISE_ARITHMETIC_H

#include "indexing.h"

/// mantissa * 2^exponent
typedef struct {
  uint mantissa;
  int exponent;
} Dyadic;

/// Neither zero, infinite nor NaN.
INLINE bool is_regular(float x) { return (as_uint(x) & INT_MAX) - 1 < as_uint(INFINITY) - 1; }

/// The magnitude of a regular float, with a mantissa of 24 bits.
INLINE Dyadic dyadic_of(float x) {
  const uint magnitude = as_uint(x) & INT_MAX;
  const int shift = max((int)clz(magnitude) - 8, 0);  // for a denormal
  const uint bits = magnitude << shift;
  return (Dyadic){(bits & 0x7FFFFF) | 0x800000, (int)(bits >> 23) - 150 - shift};
}

#ifdef INEXACT_DIVISION

// The driver's result is only an estimate of the mantissa, and is stepped until the remainder is in
// range. That remainder is small, so arithmetic modulo 2^32 finds it.

/// The float nearest to a number that is truncated to 25 or 26 bits. Ties go to even.
INLINE float nearest_float(Dyadic truncated, bool is_exact) {
  const uint mantissa = 2 * truncated.mantissa + !is_exact;
  const int exponent = truncated.exponent - 1;
  const int dropped = min(max(8 - (int)clz(mantissa), -149 - exponent), 31);
  const uint kept = (mantissa + (1u << (dropped - 1)) - 1 + (mantissa >> dropped & 1)) >> dropped;
  // The mantissa's leading bit adds 1 to the exponent field.
  const uint field = max(exponent + dropped + 149, 0);
  return field >= 254 ? INFINITY : as_float((field << 23) + kept);
}

static __attribute__((noinline)) float divide(float a, float b) {
  if (!is_regular(a) || !is_regular(b)) return a / b;
  const Dyadic top = dyadic_of(a);
  const Dyadic bottom = dyadic_of(b);
  const int divisor = bottom.mantissa;
  uint whole = (float)top.mantissa / divisor * 0x1p25f;
  int rest = (top.mantissa << 25) - whole * divisor;
  for (; rest < 0; rest += divisor) --whole;
  for (; rest >= divisor; rest -= divisor) ++whole;
  const float size = nearest_float((Dyadic){whole, top.exponent - bottom.exponent - 25}, rest == 0);
  return signbit(a) != signbit(b) ? -size : size;
}

static __attribute__((noinline)) float square_root(float x) {
  if (!is_regular(x) || signbit(x)) return sqrt(x);
  const Dyadic square = dyadic_of(x);
  const int shift = 26 - (square.exponent & 1);  // leaves an even exponent
  int root = sqrt((float)square.mantissa * (1 << shift));
  int rest = (square.mantissa << shift) - (uint)root * root;
  for (; rest < 0; --root) rest += 2 * root - 1;
  for (; rest > 2 * root; ++root) rest -= 2 * root + 1;
  return nearest_float((Dyadic){root, (square.exponent - shift) / 2}, rest == 0);
}

#else

// The program is built with -cl-fp32-correctly-rounded-divide-sqrt.
INLINE float divide(float a, float b) { return a / b; }
INLINE float square_root(float x) { return sqrt(x); }

#endif

/// As pow, but a result that is a float is worked out in integers.
INLINE float power(float x, float y) {
  // Beyond this exponent, only a power of 1 is a float.
  if (!is_regular(x) || !(fabs(y) < 150) || (signbit(x) && y != rint(y))) return pow(x, y);
  Dyadic base = dyadic_of(x);
  const int zeros = 31 - clz(base.mantissa & -base.mantissa);
  base = (Dyadic){base.mantissa >> zeros, base.exponent + zeros};

  // Each bit of the exponent's fraction takes one square root, which must be exact.
  float times = fabs(y);
  for (; times != rint(times); times *= 2) {
    const uint root = rint(sqrt((float)base.mantissa));
    if (root * root != base.mantissa || base.exponent % 2 != 0) return pow(x, y);
    base = (Dyadic){root, base.exponent / 2};
  }
  const int count = times;
  ulong mantissa = 1;
  for (int i = 0; i < count && base.mantissa > 1; ++i) {
    mantissa *= base.mantissa;
    if (mantissa >= 1 << 24 || y < 0) return pow(x, y);
  }
  const float size = ldexp((float)(uint)mantissa, base.exponent * (y < 0 ? -count : count));
  return signbit(x) && count % 2 != 0 ? -size : size;
}

#endif
