// Which operators read and write tensors of bfloat16 or float16, with the precision of that name.
#pragma once

#include "backend/backend.h"
#include "cpu/machine.h"

namespace tilewise::cpu {

/// As Backend::half_storage().
std::optional<DType> half_storage_of(const Machine& machine);

/// As Backend::takes_halves(), for a product that has offers in float32.
bool gains_by_halves(const Machine& machine, const Request& request);

/// Whether it is a product of trained weights that only kernels of a 16-bit format can take: some
/// tensor has that type, or the weights are 16-bit floats and gain by such a kernel.
bool needs_half_kernel(const Machine& machine, const Request& request);

/// Whether it is an elementwise step or a pooling that takes float16 and float32 in any mixture.
bool has_f16_form(const Machine& machine, const Request& request);

/// For such a step with some tensor of float16. It has none for other requests.
Offers f16_map_offers(const Machine& machine, const Request& request);

}  // namespace tilewise::cpu
