// The element types, and the arithmetic on them that several kernels share.
#pragma once

#include <type_traits>

#include "cpu/simd/typed/kernels.h"
#include "cpu/simd/vector.h"

/// Tells the vectoriser that no iteration of a loop writes what another one reads. Clang
/// checks that at run time.
#ifdef __clang__
#define TILEWISE_INDEPENDENT
#else
#define TILEWISE_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace tilewise::cpu {
namespace {

/// A bool as it is stored. Any byte but 0 is true.
enum class Flag : uint8_t {};

template <typename T>
constexpr bool is_real = std::is_floating_point_v<T>;

/// The type that has T's bits for sums, products and logic, and wraps around. It also lets signed
/// and unsigned integers share a kernel.
template <typename T>
using Wrapping = std::conditional_t<is_real<T>, T, hwy::UnsignedFromSize<sizeof(T)>>;

/// The number that an element stands for.
template <typename T>
HWY_INLINE auto value_of(T element) {
  if constexpr (std::is_same_v<T, Flag>) {
    return static_cast<uint8_t>((static_cast<int>(element) + 255) >> 8);  // 0 or 1, with no branch
  } else {
    return element;
  }
}

/// Calls `choose` with a zero of the type. It gives null for bool and the 16-bit floats.
template <typename Choose>
auto for_number(DType type, const Choose& choose) -> decltype(choose(float{})) {
  switch (type) {
    case DType::i8: return choose(int8_t{});
    case DType::u8: return choose(uint8_t{});
    case DType::i16: return choose(int16_t{});
    case DType::u16: return choose(uint16_t{});
    case DType::i32: return choose(int32_t{});
    case DType::u32: return choose(uint32_t{});
    case DType::i64: return choose(int64_t{});
    case DType::u64: return choose(uint64_t{});
    case DType::f32: return choose(float{});
    case DType::f64: return choose(double{});
    default: return nullptr;
  }
}

/// Calls `choose` with an unsigned zero of that many bytes.
template <typename Choose>
auto for_size(int64_t size, const Choose& choose) {
  switch (size) {
    case 1: return choose(uint8_t{});
    case 2: return choose(uint16_t{});
    case 4: return choose(uint32_t{});
    default: return choose(uint64_t{});
  }
}

struct Add {
  template <typename T>
  static constexpr T neutral = 0;
  template <typename T>
  static T of(T a, T b) {
    return static_cast<T>(a + b);
  }
};

struct Multiply {
  template <typename T>
  static constexpr T neutral = 1;
  /// Narrow integers would otherwise be multiplied as int, which may overflow.
  template <typename T>
  static T of(T a, T b) {
    return static_cast<T>(static_cast<std::common_type_t<T, unsigned>>(a) * b);
  }
};

// These two propagate NaN.

struct Minimum {
  template <typename T>
  static constexpr T neutral = is_real<T> ? static_cast<T>(infinity) : hwy::HighestValue<T>();
  template <typename T>
  static T of(T a, T b) {
    const T less = a < b ? a : b;
    if constexpr (is_real<T>) return __builtin_isnan(a) ? a : less;
    return less;
  }
};

struct Maximum {
  template <typename T>
  static constexpr T neutral = is_real<T> ? static_cast<T>(-infinity) : hwy::LowestValue<T>();
  template <typename T>
  static T of(T a, T b) {
    const T greater = a > b ? a : b;
    if constexpr (is_real<T>) return __builtin_isnan(a) ? a : greater;
    return greater;
  }
};

/// Joins `term(i)` for each i below `count`. The compiler may not reorder the arithmetic of floats,
/// so those are dealt out to several totals here.
template <typename Join, typename Total, typename Term>
HWY_INLINE Total join_terms(int64_t count, const Term& term) {
  Total total = Join::template neutral<Total>;
  int64_t i = 0;
  if constexpr (is_real<Total>) {
    constexpr int64_t ways = 32;
    if (count >= ways) {
      Total parts[ways];
      for (int64_t j = 0; j < ways; ++j) parts[j] = term(j);
      for (i = ways; i + ways <= count; i += ways) {
        for (int64_t j = 0; j < ways; ++j) parts[j] = Join::of(parts[j], Total{term(i + j)});
      }
      TILEWISE_UNROLL for (int64_t half = ways / 2; half > 0; half /= 2) {
        for (int64_t j = 0; j < half; ++j) parts[j] = Join::of(parts[j], parts[j + half]);
      }
      total = parts[0];
    }
  }
  for (; i < count; ++i) total = Join::of(total, static_cast<Total>(term(i)));
  return total;
}

}  // namespace
}  // namespace tilewise::cpu
