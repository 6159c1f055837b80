#pragma once

#include <optional>
#include <span>

#include "backend/backend.h"
#include "cpu/machine.h"

namespace tilewise::cpu {

/// For a depthwise convolution with a 1x1 convolution before it, after it, or both.
/// See Backend::joint_offer().
std::optional<Offer> strips_offer(const Machine& machine, std::span<const Request> requests);

}  // namespace tilewise::cpu
