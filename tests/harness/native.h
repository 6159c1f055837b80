#pragma once

#include <cstdlib>

#ifdef __has_feature
#define TILEWISE_SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#elif defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define TILEWISE_SANITIZED 1
#else
#define TILEWISE_SANITIZED 0
#endif

namespace tilewise::test {

/// False under a sanitizer or an emulator. They have threads, locks and memory of their own.
inline bool runs_natively() {
  return !TILEWISE_SANITIZED && std::getenv("TILEWISE_TEST_QUICK") == nullptr;
}

}  // namespace tilewise::test
