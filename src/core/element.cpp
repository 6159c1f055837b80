#include "core/element.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace tilewise {
namespace {

struct TypeTraits {
  std::string_view name;
  int64_t size;
  IntegerRange range;
};

constexpr std::array<TypeTraits, 13> type_traits{{
    {"bool", 1, {0, 1}},
    {"int8", 1, {INT8_MIN, INT8_MAX}},
    {"uint8", 1, {0, UINT8_MAX}},
    {"int16", 2, {INT16_MIN, INT16_MAX}},
    {"uint16", 2, {0, UINT16_MAX}},
    {"int32", 4, {INT32_MIN, INT32_MAX}},
    {"uint32", 4, {0, UINT32_MAX}},
    {"int64", 8, {INT64_MIN, INT64_MAX}},
    {"uint64", 8, {0, UINT64_MAX}},
    {"float16", 2, {}},
    {"float32", 4, {}},
    {"float64", 8, {}},
    {"bfloat16", 2, {}},
}};

const TypeTraits& traits_of(DType type) { return type_traits.at(static_cast<size_t>(type)); }

template <typename Integer, typename T>
Integer to_integer(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    using Limits = std::numeric_limits<Integer>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<T>(Limits::min())) return Limits::min();
    if (value >= static_cast<T>(Limits::max())) return Limits::max();
  }
  return static_cast<Integer>(value);
}

}  // namespace

int64_t size_of(DType type) { return traits_of(type).size; }
std::string_view to_string(DType type) { return traits_of(type).name; }
IntegerRange range_of(DType type) { return traits_of(type).range; }

Half to_half(double value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const double magnitude = std::abs(value);
  if (std::isnan(value)) return {0x7E00};
  if (magnitude >= 65520) return {static_cast<uint16_t>(sign | 0x7C00)};
  // The significand, leading bit included, is added to the exponent field, so that rounding up to
  // the next power of two carries into it.
  const int exponent = magnitude < 0x1p-14 ? -14 : std::ilogb(magnitude);
  const int significand = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return {static_cast<uint16_t>(sign | (((exponent + 14) << 10) + significand))};
}

BFloat16 to_bfloat16(double value) {
  if (std::isnan(value)) return {0x7FC0};
  // It is rounded to 8 digits as a double, since a way through float would round twice.
  const int exponent = std::abs(value) < 0x1p-126 ? -126 : std::min(std::ilogb(value), 128);
  const double rounded = std::ldexp(std::nearbyint(std::ldexp(value, 7 - exponent)), exponent - 7);
  return {static_cast<uint16_t>(std::bit_cast<uint32_t>(static_cast<float>(rounded)) >> 16)};
}

float to_float(BFloat16 value) { return std::bit_cast<float>(uint32_t{value.bits} << 16); }

float to_float(Half value) {
  const uint32_t exponent = (value.bits >> 10) & 31;
  const uint32_t fraction = value.bits & 1023;
  const uint32_t rebiased = exponent == 31 ? 255 : exponent + 127 - 15;
  const float magnitude = exponent == 0 ? static_cast<float>(fraction) * 0x1p-24F
                                        : std::bit_cast<float>(rebiased << 23 | fraction << 13);
  return (value.bits & 0x8000) != 0 ? -magnitude : magnitude;
}

template <typename T>
T load_as(DType type, const void* address) {
  switch (type) {
    case DType::boolean: return load<uint8_t>(address) != 0 ? 1 : 0;
    case DType::i8: return static_cast<T>(load<int8_t>(address));
    case DType::u8: return static_cast<T>(load<uint8_t>(address));
    case DType::i16: return static_cast<T>(load<int16_t>(address));
    case DType::u16: return static_cast<T>(load<uint16_t>(address));
    case DType::i32: return static_cast<T>(load<int32_t>(address));
    case DType::u32: return static_cast<T>(load<uint32_t>(address));
    case DType::i64: return static_cast<T>(load<int64_t>(address));
    case DType::u64: return static_cast<T>(load<uint64_t>(address));
    case DType::f16: return static_cast<T>(to_float(load<Half>(address)));
    case DType::bf16: return static_cast<T>(to_float(load<BFloat16>(address)));
    case DType::f32: return static_cast<T>(load<float>(address));
    case DType::f64: return static_cast<T>(load<double>(address));
  }
  return 0;
}

template <typename T>
void store_as(DType type, void* address, T value) {
  switch (type) {
    case DType::boolean: return store<uint8_t>(address, value != 0 ? 1 : 0);
    case DType::i8: return store(address, to_integer<int8_t>(value));
    case DType::u8: return store(address, to_integer<uint8_t>(value));
    case DType::i16: return store(address, to_integer<int16_t>(value));
    case DType::u16: return store(address, to_integer<uint16_t>(value));
    case DType::i32: return store(address, to_integer<int32_t>(value));
    case DType::u32: return store(address, to_integer<uint32_t>(value));
    case DType::i64: return store(address, to_integer<int64_t>(value));
    case DType::u64: return store(address, to_integer<uint64_t>(value));
    case DType::f16: return store(address, to_half(static_cast<double>(value)));
    case DType::bf16: return store(address, to_bfloat16(static_cast<double>(value)));
    case DType::f32: return store(address, static_cast<float>(value));
    case DType::f64: return store(address, static_cast<double>(value));
  }
}

template double load_as(DType, const void*);
template int64_t load_as(DType, const void*);
template uint64_t load_as(DType, const void*);
template void store_as(DType, void*, double);
template void store_as(DType, void*, int64_t);
template void store_as(DType, void*, uint64_t);

}  // namespace tilewise
