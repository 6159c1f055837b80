// The elementwise operators that are not arithmetic on floats: Where, Cast, comparisons, and the
// arithmetic of integers.
#include "opencl/elementwise/elementwise_parameters.h"
#include "opencl/kernels/elements.clh"

#define COMPARE(function, a, b) \
  ((function) == binary_equal ? (a) == (b) : (function) == binary_less ? (a) < (b) : (a) <= (b))

INLINE bool compares(int function) {
  return function >= binary_equal && function <= binary_less_or_equal;
}

INLINE ulong raised(long base, long exponent) {
  // A negative power is a fraction, which truncates to 0, unless the base is 1 or -1.
  if (exponent < 0 && base != 1 && base != -1) return 0;
  ulong result = 1;
  ulong square = base;
  for (ulong bits = exponent; bits != 0; bits >>= 1, square *= square) {
    if (bits & 1) result *= square;
  }
  return result;
}

/// No divisor may trap: neither 0, nor -1 under the lowest number.
INLINE ulong divided(int function, long a, long b) {
  if (b == 0) return 0;
  const ulong whole = b == -1 ? -(ulong)a : (ulong)(a / b);
  if (function == binary_divide) return whole;
  const long rest = a - whole * b;
  return function == binary_modulo && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/// Sums and products are unsigned, so that they may wrap around.
INLINE ulong of_integers(int function, long a, long b, long c) {
  if (compares(function)) return COMPARE(function, a, b);
  switch (function) {
    case binary_add: return (ulong)a + b;
    case binary_subtract: return (ulong)a - b;
    case binary_multiply: return (ulong)a * b;
    case binary_min: return min(a, b);
    case binary_max: return max(a, b);
    case binary_power: return raised(a, b);
    case binary_bit_and: return a & b;
    case binary_bit_or: return a | b;
    case binary_bit_xor: return a ^ b;
    case binary_prelu: return (ulong)a * (a < 0 ? b : 1);
    case typed_cast: return a;
    case typed_clip: return min(max(a, b), c);
    case typed_negate: return -(ulong)a;
    case typed_abs: return abs(a);
    default: return divided(function, a, b);
  }
}

/// It truncates and saturates, and NaN becomes 0.
INLINE long to_integer(float x, Type type) {
  if (type.kind == kind_bool) return (as_uint(x) << 1) != 0;  // a denormal is true on any device
  const bool is_signed = type.kind == kind_signed;
  const long highest = ULONG_MAX >> (64 - 8 * type.bytes + is_signed);
  if (isnan(x)) return 0;
  if (x >= 0x1p63f) return highest;
  return clamp((long)fmax(x, -0x1p63f), is_signed ? -highest - 1 : 0, highest);
}

/// On the way to bfloat16, the bits that a float drops are kept as one, or they would round twice.
INLINE float to_float(long x, Type type) {
  if (type.kind != kind_bfloat) return x;
  const ulong size = abs(x);
  const int dropped = max(40 - (int)clz(size), 0);
  const ulong kept = (size >> dropped | (size >> dropped << dropped != size)) << dropped;
  return x < 0 ? -(float)kept : (float)kept;
}

/// An operand that the function does not have is the first one again.
kernel void typed(const TypedParameters p, OUT(output), IN(first), IN(second), IN(third)) {
  OPEN(uchar, output);
  OPEN(const uchar, first);
  OPEN(const uchar, second);
  OPEN(const uchar, third);
  if (get_global_id(0) >= p.elements.count) return;
  const Offsets at = offsets_at(&p.elements, get_global_id(0));

  ulong bits;
  if (p.function == typed_where) {
    const bool holds = first[at.of[1]] != 0;
    bits = holds ? load_bits(second, at.of[2], p.output) : load_bits(third, at.of[3], p.output);
  } else if (holds_floats(p.input)) {
    const float a = load_float(first, at.of[1], p.input);
    if (holds_floats(p.output)) {
      store_float(a, output, at.of[0], p.output);
      return;
    }
    const float b = load_float(second, at.of[2], p.input);
    bits = compares(p.function) ? COMPARE(p.function, a, b) : to_integer(a, p.output);
  } else {
    const long a = load_integer(first, at.of[1], p.input);
    if (holds_floats(p.output)) {
      store_float(to_float(a, p.output), output, at.of[0], p.output);
      return;
    }
    bits = of_integers(p.function, a, load_integer(second, at.of[2], p.input),
                       load_integer(third, at.of[3], p.input));
  }
  store_bits(p.output.kind == kind_bool ? bits != 0 : bits, output, at.of[0], p.output);
}
