// Unary, Binary and Where, for all that Kernels::map does not take.
#pragma once

#include "cpu/simd/typed/elements.h"

namespace tilewise::cpu {
namespace {

struct Subtract {
  template <typename T>
  static T of(T a, T b) {
    return static_cast<T>(a - b);
  }
};

template <typename T>
HWY_INLINE T negated(T x) {
  if constexpr (is_real<T>) {
    return -x;
  } else {
    return static_cast<T>(Subtract::of<Wrapping<T>>(0, x));
  }
}

/// No vector unit divides integers, but floats that hold them exactly give the same quotient.
struct Divide {
  template <typename T>
  static T of(T a, T b) {
    if constexpr (is_real<T>) {
      return a / b;
    } else {
      using Exact =
          std::conditional_t<sizeof(T) <= 2, float, std::conditional_t<sizeof(T) == 4, double, T>>;
      const bool negates = std::is_signed_v<T> & (b == static_cast<T>(-1));
      const bool is_special = (b == 0) | negates;
      const T divisor = is_special ? 1 : b;
      const auto quotient = static_cast<T>(static_cast<Exact>(a) / static_cast<Exact>(divisor));
      const T signed_quotient = negates ? negated(quotient) : quotient;
      return b == 0 ? 0 : signed_quotient;
    }
  }
};

/// Of integers, with the sign of a.
struct Remainder {
  template <typename T>
  static T of(T a, T b) {
    using Bits = Wrapping<T>;
    const auto rest =
        static_cast<T>(Subtract::of<Bits>(a, Multiply::of<Bits>(Divide::of(a, b), b)));
    return b == 0 ? 0 : rest;
  }
};

/// A remainder with the sign of the divisor.
template <typename T>
HWY_INLINE T floored(T rest, T divisor) {
  const bool has_other_sign = (rest != 0) & ((rest > 0) != (divisor > 0));
  const T shift = has_other_sign ? divisor : 0;
  return static_cast<T>(rest + shift);
}

struct Modulo {
  template <typename T>
  static T of(T a, T b) {
    return floored(Remainder::of(a, b), b);
  }
};

/// Of integers. A negative power is a fraction, which truncates to 0, unless the base is 1 or -1.
struct Power {
  template <typename T>
  static T of(T base, T exponent) {
    if constexpr (std::is_signed_v<T>) {
      if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 == 0 ? 1 : base) : 0;
    }
    Wrapping<T> result = 1;
    auto square = static_cast<Wrapping<T>>(base);
    for (; exponent != 0; exponent /= 2, square = Multiply::of(square, square)) {
      result = Multiply::of<Wrapping<T>>(result, exponent % 2 != 0 ? square : 1);
    }
    return static_cast<T>(result);
  }
};

struct Prelu {
  template <typename T>
  static T of(T a, T b) {
    const auto product = static_cast<T>(Multiply::of<Wrapping<T>>(a, b));
    return a < T{} ? product : a;
  }
};

/// A comparison, or logic on bits.
template <Binary::Function Function>
struct Relation {
  template <typename T>
  static auto of(T a, T b) {
    using enum Binary::Function;
    if constexpr (Function == equal) return static_cast<uint8_t>(a == b);
    if constexpr (Function == less) return static_cast<uint8_t>(a < b);
    if constexpr (Function == less_or_equal) return static_cast<uint8_t>(a <= b);
    if constexpr (Function == bit_and) return static_cast<T>(a & b);
    if constexpr (Function == bit_or) return static_cast<T>(a | b);
    if constexpr (Function == bit_xor) return static_cast<T>(a ^ b);
  }
};

template <typename T, typename Function>
TILEWISE_KERNEL void combine_each(const MapInputs& inputs, void* output, int64_t count) {
  const auto* a = static_cast<const T*>(inputs.of[0]);
  const auto* b = static_cast<const T*>(inputs.of[1]);
  using Result = decltype(Function::of(value_of(*a), value_of(*b)));
  auto* y = static_cast<Result*>(output);
  TILEWISE_INDEPENDENT for (int64_t i = 0; i < count; ++i) {
    y[i] = Function::of(value_of(a[i]), value_of(b[i]));
  }
}

/// In doubles, the remainder of two floats is exact while their quotient is below 2^24. The C
/// library takes the rest.
template <bool IsFloored>
TILEWISE_KERNEL void float_remainders(const MapInputs& inputs, void* output, int64_t count) {
  const auto* a = static_cast<const float*>(inputs.of[0]);
  const auto* b = static_cast<const float*>(inputs.of[1]);
  auto* y = static_cast<float*>(output);
  TILEWISE_INDEPENDENT for (int64_t i = 0; i < count; ++i) {
    const double quotient = __builtin_trunc(double{a[i]} / b[i]);
    const double rest =
        __builtin_fabs(quotient) < 0x1p24 ? a[i] - quotient * b[i] : __builtin_nan("");
    y[i] = __builtin_copysignf(static_cast<float>(rest), a[i]);
  }
  for (int64_t i = 0; i < count; ++i) {
    if (__builtin_isnan(y[i])) y[i] = __builtin_fmodf(a[i], b[i]);
  }
  if constexpr (IsFloored) {
    TILEWISE_INDEPENDENT for (int64_t i = 0; i < count; ++i) {
      y[i] = __builtin_copysignf(floored(y[i], b[i]), b[i]);
    }
  }
}

/// `Bits` is a type for which equality and logic give the same as for T.
template <typename T, typename Bits>
TypedLoop relation_loop(Binary::Function function) {
  using enum Binary::Function;
  if (function == equal) return combine_each<Bits, Relation<equal>>;
  if (function == less) return combine_each<T, Relation<less>>;
  if (function == less_or_equal) return combine_each<T, Relation<less_or_equal>>;
  if (function == min) return combine_each<T, Minimum>;
  if (function == max) return combine_each<T, Maximum>;
  if constexpr (!is_real<T>) {
    if (function == bit_and) return combine_each<Bits, Relation<bit_and>>;
    if (function == bit_or) return combine_each<Bits, Relation<bit_or>>;
    if (function == bit_xor) return combine_each<Bits, Relation<bit_xor>>;
  }
  return nullptr;
}

TypedLoop binary_loop(Binary::Function function, DType type) {
  if (type == DType::boolean) return relation_loop<Flag, Flag>(function);
  return for_number(type, [=]<typename T>(T) -> TypedLoop {
    using enum Binary::Function;
    if (function == add) return combine_each<Wrapping<T>, Add>;
    if (function == subtract) return combine_each<Wrapping<T>, Subtract>;
    if (function == multiply) return combine_each<Wrapping<T>, Multiply>;
    if (function == divide) return combine_each<T, Divide>;
    if (function == prelu) return combine_each<T, Prelu>;
    if constexpr (std::is_same_v<T, float>) {
      if (function == remainder) return float_remainders<false>;
      if (function == modulo) return float_remainders<true>;
    } else if constexpr (!is_real<T>) {
      if (function == remainder) return combine_each<T, Remainder>;
      if (function == modulo) return combine_each<T, Modulo>;
      if (function == power) return combine_each<T, Power>;
    }
    return relation_loop<T, Wrapping<T>>(function);
  });
}

template <typename T, Unary::Function Function>
TILEWISE_KERNEL void apply_each(const MapInputs& inputs, void* output, int64_t count) {
  const auto* x = static_cast<const T*>(inputs.of[0]);
  const T alpha = static_cast<const T*>(inputs.of[1])[0];
  const T beta = static_cast<const T*>(inputs.of[1])[1];
  const auto function = [=](T value) -> T {
    using enum Unary::Function;
    if constexpr (Function == relu) return Maximum::of<T>(value, 0);
    if constexpr (Function == clip) return Minimum::of(Maximum::of(value, alpha), beta);
    if constexpr (Function == negate) return negated(value);
    if constexpr (Function == abs && is_real<T>) return __builtin_fabs(value);
    if constexpr (Function == abs && !is_real<T>) return value < T{} ? negated(value) : value;
    if constexpr (Function == sqrt) return __builtin_sqrt(value);
    if constexpr (Function == exp) return __builtin_exp(value);
    if constexpr (Function == log) return __builtin_log(value);
  };
  auto* y = static_cast<T*>(output);
  TILEWISE_INDEPENDENT for (int64_t i = 0; i < count; ++i) y[i] = function(x[i]);
}

TypedLoop unary_loop(Unary::Function function, DType type) {
  return for_number(type, [=]<typename T>(T) -> TypedLoop {
    using enum Unary::Function;
    if constexpr (!std::is_same_v<T, float>) {
      if (function == relu) return apply_each<T, relu>;
      if (function == clip) return apply_each<T, clip>;
      if (function == negate) return apply_each<Wrapping<T>, negate>;
      if (function == abs) return apply_each<T, abs>;
    }
    if constexpr (std::is_same_v<T, double>) {
      if (function == sqrt) return apply_each<T, sqrt>;
      if (function == exp) return apply_each<T, exp>;
      if (function == log) return apply_each<T, log>;
    }
    return nullptr;
  });
}

template <typename Bits>
TILEWISE_KERNEL void choose_each(const MapInputs& inputs, void* output, int64_t count) {
  const auto* condition = static_cast<const uint8_t*>(inputs.of[0]);
  const auto* a = static_cast<const Bits*>(inputs.of[1]);
  const auto* b = static_cast<const Bits*>(inputs.of[2]);
  auto* y = static_cast<Bits*>(output);
  TILEWISE_INDEPENDENT for (int64_t i = 0; i < count; ++i) {
    const Bits mask = condition[i] != 0 ? hwy::LimitsMax<Bits>() : 0;
    y[i] = (a[i] & mask) | (b[i] & ~mask);
  }
}

TypedLoop where_loop(int64_t element_size) {
  return for_size(element_size, []<typename Bits>(Bits) -> TypedLoop { return choose_each<Bits>; });
}

}  // namespace
}  // namespace tilewise::cpu
