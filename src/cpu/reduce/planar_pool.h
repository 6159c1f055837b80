#pragma once

#include "backend/backend.h"
#include "cpu/machine.h"

namespace tilewise::cpu {

/// A Pool2d of floats, plane by plane: first down the columns, and then along the rows. Nothing, if
/// the pads dwarf the image.
std::optional<Offer> planar_pool_offer(const Machine& machine, const Pool2d& op,
                                       const Request& request);

}  // namespace tilewise::cpu
