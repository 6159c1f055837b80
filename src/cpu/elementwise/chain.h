#pragma once

#include "backend/backend.h"
#include "cpu/machine.h"

namespace tilewise::cpu {

/// For Backend::joint_offer(): elementwise steps of one shape, which may end with a Reduce.
/// `serial` is the same back end with one thread.
std::optional<Offer> chain_offer(const Machine& machine, const Backend& serial,
                                 std::span<const Request> requests);

}  // namespace tilewise::cpu
