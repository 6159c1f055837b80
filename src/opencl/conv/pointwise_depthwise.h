#pragma once

#include "opencl/offers.h"

namespace tilewise::opencl {

/// The joint offer for a 1 x 1 convolution and the depthwise one after it, as in an inverted
/// residual block. Its one launch keeps the wide tensor between them out of memory. If the steps
/// of a squeeze_excite_offer() follow, that launch also does their first half.
std::optional<Offer> pointwise_depthwise_offer(const Gpu& gpu, std::span<const Request> requests);

}  // namespace tilewise::opencl
