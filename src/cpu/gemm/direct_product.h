#pragma once

#include "backend/backend.h"
#include "cpu/machine.h"

namespace tilewise::cpu {

/// A MatMul that packs nothing and fuses nothing. It is for the types that have no GEMM, and for
/// floats where packing would cost more than the product: its cost is negative then.
Offers direct_product_offers(const Machine& machine, const Request& request);

}  // namespace tilewise::cpu
