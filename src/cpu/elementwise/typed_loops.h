// The elementwise functions on types other than float32 alone, as loops over dense arrays.
#pragma once

#include <tilewise/operators.h>

#include <array>
#include <cstddef>

namespace tilewise::cpu {

using MapInputs = std::array<const void*, 3>;
/// No input may overlap the output.
using TypedLoop = void (*)(const MapInputs& inputs, void* output, int64_t count);

// These give null for the types that networks seldom use.
TypedLoop binary_loop(Binary::Function function, DType type);
TypedLoop cast_loop(DType from, DType to);

TypedLoop where_loop(DType type);

}  // namespace tilewise::cpu
