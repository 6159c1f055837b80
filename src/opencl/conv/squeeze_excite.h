#pragma once

#include "opencl/offers.h"

namespace tilewise::opencl {

/// As Backend::joint_offer(), for a mean over the pixels, two 1x1 convolutions, and the product of
/// an image with those gates. It takes two launches in place of four or more.
std::optional<Offer> squeeze_excite_offer(const Gpu& gpu, std::span<const Request> requests);

/// What the first of those launches leaves to the second.
struct Squeezed {
  Slot image;
  abi::Strides strides;
  Slot partials;  ///< [image][part][hidden unit]
  int64_t parts;
};

// For a launch that squeezes the image as it makes it. These take the requests of such an offer.

int64_t hidden_units(std::span<const Request> requests);
/// As [channel][hidden unit].
Slot hidden_weights(Launches& launches, std::span<const Request> requests, WeightCache& cache);
/// The weights of the first convolution are input `first_input` of the whole.
void add_excite(Launches& launches, std::span<const Request> requests, size_t first_input,
                const Squeezed& squeezed, WeightCache& cache);

}  // namespace tilewise::opencl
