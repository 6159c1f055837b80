#pragma once

#include "backend/backend.h"
#include "cpu/machine.h"

namespace tilewise::cpu {

/// A Deconv2d with few output channels, as one convolution that has a channel for each phase of
/// each output, and then a pixel shuffle. None, where that does not apply.
Offers subpixel_deconv_offers(const Machine& machine, const Deconv2d& op, const Request& request);

}  // namespace tilewise::cpu
