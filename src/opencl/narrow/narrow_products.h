// BlockMatMul, and MatMul of float32 by a constant of 16-bit floats. The weights stay narrow on the
// device.
#pragma once

#include "backend/narrow_weights.h"
#include "opencl/offers.h"

namespace tilewise::opencl {

/// The weights of a request that narrow_offers() has offers for, whatever Fusion is added to it.
std::optional<NarrowWeights> narrow_weights_for(const Gpu& gpu, const Request& request);

Offers narrow_offers(const Gpu& gpu, const Request& request, const NarrowWeights& weights);

// Each adds the offers of one algorithm. `layouts` has no name yet.

/// The weights are unpacked in registers.
void offer_unpacking(const Gpu& gpu, const Request& request, const NarrowWeights& weights,
                     Algorithm layouts, Offers& offers);
/// The weights are expanded into scratch memory, a slab of columns at a time, for the GEMM.
void offer_expanding(const Gpu& gpu, const Request& request, const NarrowWeights& weights,
                     Algorithm layouts, Offers& offers);

bool has_dynamic_input(const Request& request);
Unary activation_of_product(const Request& request);

}  // namespace tilewise::opencl
