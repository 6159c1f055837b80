#pragma once

#include <cstddef>

namespace tilewise {

/// Asks for all the cache lines of an object.
///
/// Planning follows a run, which has pushed all that it reads out of the caches. Its loops would
/// spend most of their time on one miss after another, so they ask for their objects ahead.
template <typename T>
[[gnu::always_inline]] inline void prefetch(const T& object) {
  constexpr size_t line = 64;
  const char* bytes = reinterpret_cast<const char*>(&object);
  _Pragma("GCC unroll 8") for (size_t offset = 0; offset < sizeof(T); offset += line)
      __builtin_prefetch(bytes + offset);
  if constexpr (sizeof(T) > alignof(T)) __builtin_prefetch(bytes + sizeof(T) - 1);
  asm volatile("");  // or GCC drops the calls of a function that does nothing but prefetch
}

}  // namespace tilewise
