// Elementwise operators whose loops take dense arrays alone. A block of a tensor that is strided or
// broadcast goes through scratch memory.
#pragma once

#include "backend/backend.h"
#include "cpu/machine.h"

namespace tilewise::cpu {

using MapLoop = std::function<void(const MapInputs& inputs, void* output, int64_t count)>;

/// The first `mapped_inputs` broadcast to the output. The loop gets any others whole, and dense.
Offers map_offers(const Machine& machine, MapLoop loop, size_t mapped_inputs = 3);

}  // namespace tilewise::cpu
