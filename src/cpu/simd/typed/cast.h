// Cast: between any two of bool, the integers, float32 and float64, and between float32 and the
// 16-bit floats. And Quantize, to 16 bits.
#pragma once

#include "cpu/simd/halves.h"
#include "cpu/simd/typed/elements.h"

namespace tilewise::cpu {
namespace {

/// By truncation, with NaN as 0.
template <typename Integer, typename Real>
HWY_INLINE Integer saturated(Real value) {
  constexpr Integer least = hwy::LimitsMin<Integer>();
  constexpr Integer most = hwy::LimitsMax<Integer>();
  constexpr auto lowest = static_cast<Real>(least);
  constexpr auto highest = static_cast<Real>(most);
  if constexpr (sizeof(Integer) < sizeof(Real)) {
    const Real number = __builtin_isnan(value) ? 0 : value;
    const Real raised = number > lowest ? number : lowest;
    return static_cast<Integer>(raised < highest ? raised : highest);
  } else {
    // The highest has been rounded up, and is out of range itself.
    const bool is_inside = (value > lowest) & (value < highest);
    const Real inside = is_inside ? value : 0;
    const auto truncated = static_cast<Integer>(inside);
    const Integer result = value <= lowest ? least : truncated;
    return value >= highest ? most : result;
  }
}

/// The first floats by way of int32, since compilers make slow code of other widths. It stops at a
/// vector that int32 cannot hold, and gives the count that is done.
template <typename To>
HWY_INLINE int64_t cast_through_int32(const float* x, To* y, int64_t count) {
  int64_t done = 0;
  for (; done + lanes <= count; done += lanes) {
    const Vector values = Whole::load(x + done);
    if (!hn::AllTrue(floats, hn::Abs(values) < splat(0x1p31F))) break;
    const auto words = hn::ConvertTo(integers, values);
    if constexpr (sizeof(To) < 4) {
      constexpr hn::Rebind<To, Floats> narrow;
      hn::StoreU(hn::DemoteTo(narrow, words), narrow, y + done);
    } else {
      constexpr hn::Half<Integers> half;
      constexpr hn::Repartition<To, Floats> longs;
      hn::StoreU(hn::PromoteTo(longs, hn::LowerHalf(half, words)), longs, y + done);
      hn::StoreU(hn::PromoteTo(longs, hn::UpperHalf(half, words)), longs, y + done + lanes / 2);
    }
  }
  return done;
}

template <typename From, typename To>
TILEWISE_KERNEL void cast_each(const MapInputs& inputs, void* output, int64_t count) {
  const auto* x = static_cast<const From*>(inputs.of[0]);
  auto* y = static_cast<To*>(output);
  int64_t done = 0;
  if constexpr (std::is_same_v<From, float> && std::is_integral_v<To> &&
                (sizeof(To) < 4 || std::is_same_v<To, int64_t>)) {
    done = cast_through_int32(x, y, count);
  }
  TILEWISE_INDEPENDENT for (int64_t i = done; i < count; ++i) {
    if constexpr (std::is_same_v<To, Flag>) {
      y[i] = static_cast<Flag>(value_of(x[i]) != 0);
    } else if constexpr (is_real<From> && !is_real<To>) {
      y[i] = saturated<To>(x[i]);
    } else {
      y[i] = static_cast<To>(value_of(x[i]));  // NOLINT(bugprone-signed-char-misuse)
    }
  }
}

/// Between bool, integers, float32 and float64.
TypedLoop plain_cast_loop(DType from, DType to) {
  const auto from_type = [to]<typename From>(From) -> TypedLoop {
    if (to == DType::boolean) return cast_each<From, Flag>;
    return for_number(to, []<typename To>(To) -> TypedLoop {
      return cast_each<From, std::conditional_t<is_real<From>, To, Wrapping<To>>>;
    });
  };
  return from == DType::boolean ? from_type(Flag{}) : for_number(from, from_type);
}

// The next two round to nearest, ties to even.

HWY_INLINE uint16_t half_bits(float value) {
  const uint32_t sign = __builtin_bit_cast(uint32_t, value) >> 16 & 0x8000;
  const int32_t magnitude = __builtin_bit_cast(int32_t, value) & 0x7FFFFFFF;
  // The last bit of a float near 0.5 is worth that of a denormal half, so the sum rounds it.
  const float near_half = __builtin_bit_cast(float, magnitude) + 0.5F;
  const int32_t small = __builtin_bit_cast(int32_t, near_half) - 0x3F000000;
  const int32_t normal = (magnitude - ((127 - 15) << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  const int32_t bits = magnitude < (127 - 14) << 23 ? small : Minimum::of(normal, 0x7C00);
  return static_cast<uint16_t>(magnitude > 0x7F800000 ? 0x7E00 : sign | bits);
}

HWY_INLINE uint16_t bfloat_bits(float value) {
  const auto bits = __builtin_bit_cast(uint32_t, value);
  const uint32_t rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  return static_cast<uint16_t>((bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FC0 : rounded);
}

template <DType To>
TILEWISE_KERNEL void narrow_each(const MapInputs& inputs, void* output, int64_t count) {
  const auto* x = static_cast<const float*>(inputs.of[0]);
  auto* y = static_cast<uint16_t*>(output);
  int64_t done = 0;
  if constexpr (To == DType::f16 && HWY_TARGET != HWY_SSE4) {
    constexpr hn::Rebind<hwy::float16_t, Floats> halves;
    for (; done + lanes <= count; done += lanes) {
      const Vector values = Whole::load(x + done);
      const Vector plain = hn::IfThenElse(hn::IsNaN(values), splat(__builtin_nanf("")), values);
      hn::StoreU(hn::DemoteTo(halves, plain), halves, reinterpret_cast<hwy::float16_t*>(y + done));
    }
  }
  TILEWISE_INDEPENDENT for (int64_t i = done; i < count; ++i) {
    y[i] = To == DType::f16 ? half_bits(x[i]) : bfloat_bits(x[i]);
  }
}

template <DType From>
void widen_each(const MapInputs& inputs, void* output, int64_t count) {
  widen_rows({From, 1, count, static_cast<const std::byte*>(inputs.of[0]), 0,
              static_cast<float*>(output)});
}

TypedLoop cast_loop(DType from, DType to) {
  using enum DType;
  if (from == f32 && to == f16) return narrow_each<f16>;
  if (from == f32 && to == bf16) return narrow_each<bf16>;
  if (from == f16 && to == f32) return widen_each<f16>;
  if (from == bf16 && to == f32) return widen_each<bf16>;
  return plain_cast_loop(from, to);
}

TILEWISE_KERNEL void quantize_words(const Quantize& op, const float* input, uint16_t* output,
                                    int64_t count) {
  const float scale = op.quantization.scale;
  const int32_t zero_point = op.quantization.zero_point;
  const auto lowest = static_cast<float>((op.type == DType::i16 ? -32768 : 0) - zero_point);
  TILEWISE_INDEPENDENT for (int64_t i = 0; i < count; ++i) {
    const float steps = __builtin_nearbyintf(input[i] / scale);
    const float bounded =
        Minimum::of(lowest + 65535, Maximum::of(lowest, __builtin_isnan(steps) ? 0 : steps));
    output[i] = static_cast<uint16_t>(static_cast<int32_t>(bounded) + zero_point);
  }
}

}  // namespace
}  // namespace tilewise::cpu
