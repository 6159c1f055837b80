// Copies of a few bytes, for which a call of memcpy would cost more than the work.
#pragma once

#include "cpu/simd/vector.h"

namespace tilewise::cpu {
namespace {

/// memcpy without a call: moves of one size, of which the last may overlap the one before.
template <int64_t Size = 1>
HWY_INLINE void copy_short(std::byte* target, const std::byte* source, int64_t bytes) {
  constexpr hn::CappedTag<uint8_t, Size> tag;
  const auto move = [&](int64_t i) {
    hn::StoreU(hn::LoadU(tag, reinterpret_cast<const uint8_t*>(source + i)), tag,
               reinterpret_cast<uint8_t*>(target + i));
  };
  if constexpr (Size == HWY_MAX_BYTES) {
    for (int64_t i = 0; i < bytes - Size; i += Size) move(i);
    move(bytes - Size);
  } else if (bytes >= 2 * Size) {
    copy_short<2 * Size>(target, source, bytes);
  } else if (bytes > 0) {
    move(0);
    move(bytes - Size);
  }
}

HWY_INLINE void copy_bytes(std::byte* target, const std::byte* source, int64_t bytes) {
  if (bytes <= 256) return copy_short(target, source, bytes);
  __builtin_memcpy(target, source, bytes);
}

}  // namespace
}  // namespace tilewise::cpu
