// The choices that single operators and graphs make alike: algorithm and layout.
#pragma once

#include "backend/backend.h"

namespace tilewise {

/// The back end's offers, cheapest first, and then the reference unless there is a Fusion.
/// For an empty output, only the reference, which then does nothing.
Offers ranked_offers(const Backend& backend, const Request& request);

/// The best offer for a Copy on the accelerator, or on the host. Throws if there is none.
Offer copy_offer(const Backend& backend, const Request& request, bool on_accelerator);

/// The request's output, with no gaps, in a layout that the offer writes. Where that is any layout,
/// its axes lie as those of the largest input do.
TensorInfo arranged_output(const Offer& offer, const Request& request);

/// A constant as the layout wants it, on that accelerator or else on the host: itself, or a copy
/// that is shared through the cache. One that is to be packed stays on the host.
Tensor arranged_constant(const Tensor& constant, const Layout& layout, const Accelerator* where,
                         WeightCache& cache);

}  // namespace tilewise
