// Element types, and single elements in memory of any alignment.
#pragma once

#include <tilewise/tensor.h>

#include <cstring>

namespace tilewise {

constexpr bool is_float(DType type) { return type >= DType::f16; }
/// Whether it is float16 or bfloat16.
constexpr bool is_half(DType type) { return type == DType::f16 || type == DType::bf16; }
constexpr bool is_integer(DType type) { return type != DType::boolean && !is_float(type); }

struct IntegerRange {
  int64_t lowest;
  uint64_t highest;
};

/// For an integer or boolean type.
IntegerRange range_of(DType type);

/// Rounds to nearest, ties to even.
Half to_half(double value);
BFloat16 to_bfloat16(double value);
float to_float(Half value);
float to_float(BFloat16 value);

template <typename T>
T load(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <typename T>
void store(void* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

/// Reads an element as T, which is double, int64_t or uint64_t.
template <typename T>
T load_as(DType type, const void* address);

/// Writes a double, int64_t or uint64_t as an element. Into an integer type, an integer wraps
/// around, and a double is truncated and saturates, with NaN as 0.
template <typename T>
void store_as(DType type, void* address, T value);

}  // namespace tilewise
