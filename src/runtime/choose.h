// The choices that single operators and graphs make alike: back end, algorithm, output layout.
#pragma once

#include <memory>

#include "ops/backend.h"

namespace tilewise {

/// Throws if there is no such device, or an option is out of range.
std::shared_ptr<const Backend> open_backend(const Options& options);

/// The back end's offers, cheapest first, and then the reference unless there is a Fusion.
/// For an empty output, only the reference, which then does nothing.
Offers ranked_offers(const Backend& backend, const Request& request);

/// The request's output, with no gaps, in a layout that the offer writes. Where that is any layout,
/// its axes lie as those of the largest input do.
TensorInfo arranged_output(const Offer& offer, const Request& request);

/// A constant as the layout wants it: itself, or a copy that is shared through the cache.
Tensor arranged_constant(const Tensor& constant, const Layout& layout, WeightCache& cache);

}  // namespace tilewise
