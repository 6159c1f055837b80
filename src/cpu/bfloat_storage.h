// Which operators read and write tensors of bfloat16, with the precision of that name.
#pragma once

#include "backend/backend.h"
#include "cpu/machine.h"

namespace tilewise::cpu {

/// As Backend::takes_bfloats(), for a request that has offers in float32.
bool gains_by_bfloats(const Machine& machine, const Request& request);

/// Whether it is a product of float32 weights whose other tensors are floats, and some bfloat16.
bool is_product_of_bfloats(const Request& request);

}  // namespace tilewise::cpu
