// Which operators read and write tensors of bfloat16, with the precision of that name.
#pragma once

#include "backend/backend.h"
#include "cpu/machine.h"

namespace tilewise::cpu {

/// As Backend::takes_bfloats(), for a request that has offers in float32.
bool gains_by_bfloats(const Machine& machine, const Request& request);

/// Whether it is a product of trained weights that only kernels of GemmFormat::bf16 can take: some
/// tensor is bfloat16, or the weights are 16-bit floats and gain by such a kernel.
bool needs_bfloat_kernel(const Machine& machine, const Request& request);

}  // namespace tilewise::cpu
