// Narrow weights on the device, in the layout of narrow_parameters.h. All kernels read the same
// copy, so a model's plans for few rows and for many share it.
#pragma once

#include "backend/narrow_weights.h"
#include "opencl/launches.h"
#include "opencl/narrow/narrow_parameters.h"

namespace tilewise::opencl {

struct PackedMatrix {
  abi::NarrowMatrix matrix;
  Slot codes;
  Slot scales;
  Slot zero_points;
};

int64_t packed_bytes(const NarrowWeights& weights);

PackedMatrix pack_narrow(const Gpu& gpu, const NarrowWeights& weights, WeightCache& cache);

}  // namespace tilewise::opencl
