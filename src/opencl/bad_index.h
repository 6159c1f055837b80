// Kernels that take indices from a tensor. They skip one that is out of range, and report it.
#pragma once

#include "opencl/offers.h"

namespace tilewise::opencl {

/// The report of kernels/bad_index.clh, for a launch that indexes an axis of that size. Constants
/// that are in range need none.
Slot add_index_report(Launches& launches, const Operand& indices, int64_t size);

/// A single variant, since the tuner would time several on indices that hold anything.
Offers untuned_offer(const Gpu& gpu, const Algorithm& algorithm, SimpleBuild build);

}  // namespace tilewise::opencl
