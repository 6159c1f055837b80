// What a test can learn of its own process, and do in a child.
#pragma once

#include <cstdint>

#include "core/function_ref.h"

namespace tilewise::test {

int64_t resident_bytes();
int64_t mapped_bytes();
int64_t thread_count();
/// Whether each thread but the caller waits for something.
bool other_threads_sleep();

/// Whether `body` returns true in a forked child, and does not crash or hang.
bool holds_in_child(FunctionRef<bool()> body);

}  // namespace tilewise::test
