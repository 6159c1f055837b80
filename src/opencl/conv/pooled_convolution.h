#pragma once

#include "opencl/offers.h"

namespace tilewise::opencl {

/// As Backend::joint_offer(), for a convolution on tensor cores and a 2 × 2 max pooling.
std::optional<Offer> pooled_convolution_offer(const Gpu& gpu, std::span<const Request> requests);

}  // namespace tilewise::opencl
