#pragma once

#include "opencl/offers.h"

namespace tilewise::opencl {

/// As Backend::joint_offer(), for a mean over the pixels, two 1x1 convolutions, and the product of
/// an image with those gates. It takes two launches in place of four or more.
std::optional<Offer> squeeze_excite_offer(const Gpu& gpu, std::span<const Request> requests);

}  // namespace tilewise::opencl
