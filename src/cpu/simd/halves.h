// From 16-bit floats in memory to float32, exactly.
#pragma once

#include "cpu/simd/vector.h"

namespace tilewise::cpu {
namespace {

HWY_INLINE hn::Vec<Integers> load_shorts(const std::byte* source) {
  constexpr hn::Rebind<uint16_t, Floats> short_for_each_lane;
  return hn::PromoteTo(integers,
                       hn::LoadU(short_for_each_lane, reinterpret_cast<const uint16_t*>(source)));
}

HWY_INLINE Vector load_halves(const std::byte* source) {
#if HWY_TARGET == HWY_SSE4
  // Highway's stand-in for the instruction takes infinities and NaN for numbers.
  const auto bits = load_shorts(source);
  const auto magnitude = bits & hn::Set(integers, 0x7FFF);
  const auto rebias = hn::Set(integers, (127 - 15) << 23);
  const auto normal = hn::ShiftLeft<13>(magnitude) + rebias +
                      hn::IfThenElseZero(magnitude > hn::Set(integers, 0x7BFF), rebias);
  const auto tiny = hn::BitCast(integers, hn::ConvertTo(floats, magnitude) * splat(0x1p-24F));
  return hn::BitCast(floats, hn::IfThenElse(magnitude < hn::Set(integers, 0x400), tiny, normal) |
                                 hn::ShiftLeft<16>(bits ^ magnitude));
#else
  constexpr hn::Rebind<hwy::float16_t, Floats> halves;
  return hn::PromoteTo(floats, hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(source)));
#endif
}

HWY_INLINE Vector load_bfloats(const std::byte* source) {
  return hn::BitCast(floats, hn::ShiftLeft<16>(load_shorts(source)));
}

[[maybe_unused]] TILEWISE_KERNEL void widen_rows(const HalfRows& arguments) {
  const HalfRows job = arguments;  // a copy, which no store can alias
  const auto load = [&](const std::byte* source) {
    return job.type == DType::f16 ? load_halves(source) : load_bfloats(source);
  };
  const int64_t whole = job.columns / lanes * lanes;
  for (int64_t row = 0; row < job.rows; ++row) {
    const std::byte* source = job.source + 2 * row * job.source_stride;
    float* target = job.target + row * job.columns;
    for (int64_t i = 0; i < whole; i += lanes) Whole::store(load(source + 2 * i), target + i);
    if (whole == job.columns) continue;
    std::byte rest[2 * lanes]{};
    __builtin_memcpy(rest, source + 2 * whole, 2 * (job.columns - whole));
    Part{job.columns - whole}.store(load(rest), target + whole);
  }
}

}  // namespace
}  // namespace tilewise::cpu
