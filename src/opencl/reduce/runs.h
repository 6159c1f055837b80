// Kernels in which teams of work-items reduce runs of elements.
#pragma once

#include "opencl/offers.h"
#include "opencl/reduce/reduce_parameters.h"

namespace tilewise::opencl {

/// The first tensor of both nests is the input.
struct Runs {
  Loops starts;
  Loops within;
};

/// Of tensors that have one shape. The runs lie along the axes where `run_shape` has size 1.
Runs runs_of(const Dims& shape, const Dims& run_shape, const StrideList& strides);

/// Teams in which neighbouring work-items read neighbouring elements.
abi::Teams teams_for(const Runs& runs, int64_t group_size);

struct Reduction {
  Runs runs;  ///< whose other tensors are the output and the centres
  int function = abi::binary_add;
  float divisor = 1;
  Slot input{};
  Slot output{};
  Slot centres{};  ///< if there are any, it sums the squares of the distances from them
};

/// In as many passes as fill the device, and keep each work-item's own sum short.
void add_reduction(Launches& launches, const Reduction& reduction);

}  // namespace tilewise::opencl
