// The loops are free of branches and calls, so that the compiler can vectorise them.
#include "cpu/elementwise/typed_loops.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>

namespace tilewise::cpu {
namespace {

/// A bool as it is stored. Any byte but 0 is true.
enum class Flag : uint8_t {};

/// Exact. No denormal float is involved, since those are slow.
float widened(Half value) {
  const uint32_t magnitude = value.bits & 0x7FFFU;
  const auto small = static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F;
  uint32_t bits = (magnitude << 13) + ((127 - 15) << 23);
  bits = magnitude < 0x400 ? std::bit_cast<uint32_t>(small) : bits;
  bits |= magnitude >= 0x7C00 ? 0x7F800000 : 0;
  bits |= magnitude > 0x7C00 ? 0x00400000 : 0;  // a NaN becomes quiet
  return std::bit_cast<float>(bits | (value.bits & 0x8000U) << 16);
}

/// To nearest, ties to even.
Half narrowed(float value) {
  const auto sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
  const auto magnitude = std::bit_cast<int32_t>(value) & 0x7FFFFFFF;
  // The last bit of a float near 0.5 is worth that of a denormal half, so the sum rounds it.
  const int32_t small = std::bit_cast<int32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000;
  const int32_t normal = (magnitude - ((127 - 15) << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  const int32_t bits = magnitude < (127 - 14) << 23 ? small : std::min(normal, 0x7C00);
  return {static_cast<uint16_t>(magnitude > 0x7F800000 ? 0x7E00 : sign | bits)};
}

/// To nearest, ties to even.
BFloat16 upper_half(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  return {static_cast<uint16_t>((bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FC0 : rounded)};
}

template <typename Integer>
Integer saturated(float value) {
  using Limits = std::numeric_limits<Integer>;
  constexpr auto lowest = static_cast<float>(Limits::min());
  constexpr auto highest = static_cast<float>(Limits::max());  // perhaps rounded up
  const float inside = value > lowest && value < highest ? value : 0;
  const Integer result = value <= lowest ? Limits::min() : static_cast<Integer>(inside);
  return value >= highest ? Limits::max() : result;
}

/// The number that an element stands for.
template <typename T>
auto value_of(T element) {
  if constexpr (std::is_same_v<T, Flag>) {
    return static_cast<uint8_t>((static_cast<int>(element) + 255) >> 8);  // 0 or 1, with no branch
  } else if constexpr (std::is_same_v<T, Half>) {
    return widened(element);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return std::bit_cast<float>(uint32_t{element.bits} << 16);
  } else {
    return element;
  }
}

template <typename To, typename T>
To element_for(T value) {
  if constexpr (std::is_same_v<To, Flag>) {
    return static_cast<Flag>(value != 0);
  } else if constexpr (std::is_same_v<To, Half>) {
    return narrowed(static_cast<float>(value));  // whatever that rounds is too large for a half
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return upper_half(static_cast<float>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_same_v<T, float>) {
    return saturated<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <typename From, typename To>
void cast_each(const MapInputs& inputs, void* output, int64_t count) {
  const auto* x = static_cast<const From*>(inputs[0]);
  auto* __restrict y = static_cast<To*>(output);
  for (int64_t i = 0; i < count; ++i) y[i] = element_for<To>(value_of(x[i]));
}

template <typename T, typename Result, typename Function>
void combine_each(const MapInputs& inputs, void* output, int64_t count) {
  const auto* a = static_cast<const T*>(inputs[0]);
  const auto* b = static_cast<const T*>(inputs[1]);
  auto* __restrict y = static_cast<Result*>(output);
  for (int64_t i = 0; i < count; ++i) {
    y[i] = static_cast<Result>(Function{}(value_of(a[i]), value_of(b[i])));
  }
}

template <typename Bits>
void choose_each(const MapInputs& inputs, void* output, int64_t count) {
  const auto* condition = static_cast<const uint8_t*>(inputs[0]);
  const auto* a = static_cast<const Bits*>(inputs[1]);
  const auto* b = static_cast<const Bits*>(inputs[2]);
  auto* __restrict y = static_cast<Bits*>(output);
  for (int64_t i = 0; i < count; ++i) {
    const Bits mask = condition[i] != 0 ? std::numeric_limits<Bits>::max() : 0;
    y[i] = (a[i] & mask) | (b[i] & ~mask);
  }
}

template <typename T>
TypedLoop comparison_loop(Binary::Function function) {
  using enum Binary::Function;
  switch (function) {
    case equal: return combine_each<T, Flag, std::equal_to<>>;
    case less: return combine_each<T, Flag, std::less<>>;
    case less_or_equal: return combine_each<T, Flag, std::less_equal<>>;
    default: return nullptr;
  }
}

TypedLoop logic_loop(Binary::Function function) {
  using enum Binary::Function;
  switch (function) {
    case bit_and: return combine_each<Flag, Flag, std::bit_and<>>;
    case bit_or: return combine_each<Flag, Flag, std::bit_or<>>;
    case bit_xor: return combine_each<Flag, Flag, std::bit_xor<>>;
    default: return comparison_loop<Flag>(function);
  }
}

constexpr auto smaller = [](auto a, auto b) { return a < b ? a : b; };
constexpr auto larger = [](auto a, auto b) { return a > b ? a : b; };

template <typename T>
TypedLoop integer_loop(Binary::Function function) {
  using Wrapping = std::make_unsigned_t<T>;
  using enum Binary::Function;
  switch (function) {
    case add: return combine_each<Wrapping, Wrapping, std::plus<>>;
    case subtract: return combine_each<Wrapping, Wrapping, std::minus<>>;
    case multiply: return combine_each<Wrapping, Wrapping, std::multiplies<>>;
    case min: return combine_each<T, T, decltype(smaller)>;
    case max: return combine_each<T, T, decltype(larger)>;
    default: return comparison_loop<T>(function);
  }
}

/// Calls `choose` with an element of a type that has loops for Cast.
template <typename Choose>
TypedLoop with_cast_type(DType type, const Choose& choose) {
  switch (type) {
    case DType::boolean: return choose(Flag{});
    case DType::i8: return choose(int8_t{});
    case DType::u8: return choose(uint8_t{});
    case DType::i32: return choose(int32_t{});
    case DType::i64: return choose(int64_t{});
    case DType::f16: return choose(Half{});
    case DType::bf16: return choose(BFloat16{});
    case DType::f32: return choose(float{});
    default: return nullptr;
  }
}

}  // namespace

TypedLoop binary_loop(Binary::Function function, DType type) {
  switch (type) {
    case DType::boolean: return logic_loop(function);
    case DType::i32: return integer_loop<int32_t>(function);
    case DType::i64: return integer_loop<int64_t>(function);
    case DType::f32: return comparison_loop<float>(function);
    default: return nullptr;
  }
}

TypedLoop cast_loop(DType from, DType to) {
  // Through float32, a large integer would be rounded twice.
  if (to == DType::bf16 && (from == DType::i32 || from == DType::i64)) return nullptr;
  return with_cast_type(from, [to]<typename From>(From) {
    return with_cast_type(to, []<typename To>(To) -> TypedLoop { return cast_each<From, To>; });
  });
}

TypedLoop where_loop(DType type) {
  switch (size_of(type)) {
    case 1: return choose_each<uint8_t>;
    case 2: return choose_each<uint16_t>;
    case 4: return choose_each<uint32_t>;
    default: return choose_each<uint64_t>;
  }
}

}  // namespace tilewise::cpu
