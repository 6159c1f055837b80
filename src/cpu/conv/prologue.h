#pragma once

#include <optional>
#include <span>

#include "backend/backend.h"
#include "cpu/machine.h"

namespace tilewise::cpu {

/// For an elementwise step and the 1x1 convolution after it. See Backend::joint_offer().
std::optional<Offer> prologue_offer(const Machine& machine, std::span<const Request> requests);

}  // namespace tilewise::cpu
