// The plain loop for each operator: the tests' oracle, the constant folder, and the last resort of
// every device. It computes integers as integers, sums floats in double, and rounds once.
#pragma once

#include <tilewise/operators.h>

#include <span>

#include "backend/backend.h"

namespace tilewise::reference {

using Tensors = std::span<const Tensor>;

/// For a validated operator, and tensors of any strides and alignment.
void evaluate(const Operator& op, Tensors inputs, const Tensor& output);

inline constexpr std::string_view algorithm = "reference";

/// It applies to every request that has no Fusion.
Offer offer();

}  // namespace tilewise::reference
