// All prefetching goes through these. GCC takes a function that does nothing but call its own
// builtin for one with no effect, and drops the calls of it.
#pragma once

#include <cstddef>

namespace tilewise {

/// The cache that a line is wanted in. The values are those of the builtin.
enum class Cache { none = 0, second = 2, first = 3 };

template <Cache Level = Cache::first>
[[gnu::always_inline]] inline void prefetch_line(const void* address) {
  __builtin_prefetch(address, 0, static_cast<int>(Level));
  asm volatile("" ::);
}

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
      prefetch_line(bytes + offset);
  if constexpr (size > alignof(T)) prefetch_line(bytes + size - 1);
}

}  // namespace tilewise
