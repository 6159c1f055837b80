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
  constexpr size_t size = sizeof(T);  // NOLINT(bugprone-sizeof-expression): T may be a pointer
  const char* bytes = reinterpret_cast<const char*>(&object);
  _Pragma("GCC unroll 8") for (size_t offset = 0; offset < size; offset += line)
      __builtin_prefetch(bytes + offset);
  if constexpr (size > alignof(T)) __builtin_prefetch(bytes + size - 1);
  asm volatile("");  // or GCC drops the calls of a function that does nothing but prefetch
}

}  // namespace tilewise
