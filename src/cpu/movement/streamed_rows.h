// Pad and Concat for outputs that are larger than the caches. An ordinary store first reads the
// line that it overwrites. So the output is written once, in the order in which it lies, as whole
// lines that go past the caches.
#pragma once

#include "backend/backend.h"
#include "cpu/machine.h"

namespace tilewise::cpu {

// Each gives nothing unless the output has no gaps, the inputs lie as it does, and the rows that
// it is put together from are not very short.
std::optional<Routine> stream_concat(const Machine& machine, const Request& request);
std::optional<Routine> stream_pad(const Machine& machine, const Request& request);

}  // namespace tilewise::cpu
