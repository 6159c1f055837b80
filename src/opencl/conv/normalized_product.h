#pragma once

#include "opencl/offers.h"

namespace tilewise::opencl {

/// As Backend::joint_offer(), for a LayerNorm and the MatMul after it, in float16 on Hopper.
std::optional<Offer> normalized_product_offer(const Gpu& gpu, std::span<const Request> requests);

}  // namespace tilewise::opencl
