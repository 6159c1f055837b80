// What Winograd convolution must know of the values of its weights, on any device.
#pragma once

#include <tilewise/device.h>

#include <span>

namespace tilewise {

/// How strongly the filters [outputs, inputs, kh, kw] respond to each input channel: its share of
/// each filter's squared norm, summed over the filters, and scaled to a mean of 1. So a channel of
/// large values and small weights cannot hide an outlier in another channel.
///
/// The gains are NaN, which makes every tile unsafe, for filters that need a direct convolution:
///
///   - They have exact sums.
///   - A weight is not finite, or they are so large or so small that a transform could leave the
///     range of floats.
///   - A filter is zero at a whole tap, as a causal one is, or for half of the input channels. The
///     guard counts all of a window as read.
void channel_gains(const Tensor& weights, std::span<float> gains);

/// Whether they are small multiples of one power of 2, as in filters that count or smooth by
/// binomials. A direct convolution of whole numbers is then exact, and models round or compare its
/// results.
bool has_exact_sums(const Tensor& weights);

/// The same if they are constant. Winograd's algorithms then have an infinite cost.
inline bool has_exact_sums(const Operand& weights) {
  return weights.constant && has_exact_sums(*weights.constant);
}

}  // namespace tilewise
