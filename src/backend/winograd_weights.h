// What Winograd convolution must know of the values of its weights, on any device.
#pragma once

#include <tilewise/device.h>

#include <span>

namespace tilewise {

/// How strongly the filters [outputs, inputs, kh, kw] respond to each input channel: its share of
/// each filter's squared norm, summed over the filters, and scaled to a mean of 1. So a channel of
/// large values and small weights cannot hide an outlier in another channel.
///
/// If a weight is not finite, or so large that a transform could overflow, the gains are NaN, which
/// makes every tile unsafe.
void channel_gains(const Tensor& weights, std::span<float> gains);

/// Whether they are constant multiples of 1/256, as in filters that count or smooth by binomials. A
/// direct convolution of whole numbers is then exact, and models round or compare its results. So
/// Winograd's algorithms have an infinite cost: they run only if they are forced.
bool has_exact_sums(const Operand& weights);

}  // namespace tilewise
