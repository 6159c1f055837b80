// The choices that single operators and graphs make alike: algorithm and layout.
#pragma once

#include "backend/backend.h"

namespace tilewise {

/// The back end's offers, cheapest first, and then the reference unless there is a Fusion.
/// For an empty output, only the reference, which then does nothing.
Offers ranked_offers(const Backend& backend, const Request& request);

/// The first of those, if there is one.
std::optional<Offer> best_offer(const Backend& backend, const Request& request);

/// The best offer for a Copy on the accelerator, or on the host. Throws if there is none.
Offer copy_offer(const Backend& backend, const Request& request, bool on_accelerator);
/// Throws unless the offer for a copy is on that side.
void expect_copy_on(bool on_accelerator, const Offer& offer, const Backend& backend,
                    const TensorInfo& copy);

/// The output with no gaps, in that layout. Where that is any layout, its axes lie as those of the
/// largest input do.
TensorInfo arranged_output(const Layout& layout, const Operator& op,
                           std::span<const TensorInfo* const> inputs, const TensorInfo& output);
/// The same for the layout that an offer writes.
TensorInfo arranged_output(const Offer& offer, const Request& request);

/// A copy of a constant as the layout wants it, on that accelerator or else on the host, which is
/// shared through the cache. Nothing, if the constant will do as it is, as one that is to be packed
/// does. `whole` is null, or a constant that this one is a view of: its views then share one copy.
std::optional<Tensor> arranged_copy(const Tensor& constant, const Tensor* whole,
                                    const Layout& layout, const Accelerator* where,
                                    WeightCache& cache);
/// That copy, or else the constant itself.
Tensor arranged_constant(const Tensor& constant, const Layout& layout, const Accelerator* where,
                         WeightCache& cache);

}  // namespace tilewise
