// Winograd convolution in one launch, for few channels.
#pragma once

#include "opencl/conv/winograd_products.h"

namespace tilewise::opencl {

/// Nothing, if the kernel is not for that scheme, convolution or device.
std::optional<double> fused_winograd_cost(const Gpu& gpu, const Convolution& conv,
                                          const Schemes& schemes);

/// False, with nothing added, if the compiled kernel cannot have enough work-items. `gains` are
/// those of backend/winograd_weights.h.
bool try_fused_winograd(Launches& launches, const Schemes& schemes, const Convolution& conv,
                        const WinogradWeights& weights, const Slot& gains);

}  // namespace tilewise::opencl
