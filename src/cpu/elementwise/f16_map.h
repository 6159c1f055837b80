// Elementwise steps on tensors of float16 and float32 in any mixture. A block of each is widened in
// the nearest cache and goes through the kernel for float32, so the result is rounded once.
#pragma once

#include "backend/backend.h"
#include "cpu/machine.h"

namespace tilewise::cpu {

/// For a request of those two types. The statistics of a BatchNorm must be float32.
bool f16_elementwise_applies(const Request& request);

Offers f16_elementwise_offers(const Machine& machine, const Request& request);

}  // namespace tilewise::cpu
