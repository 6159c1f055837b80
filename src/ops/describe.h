// What operators are called, and what they cost, for errors and reports.
#pragma once

#include <tilewise/operators.h>

#include <span>
#include <string>
#include <string_view>

namespace tilewise {

/// As "Conv2d", "Relu" or "Add".
std::string_view name_of(const Operator& op);

/// As `Conv "stem/conv1"`, or the kind alone where the name is empty.
std::string label_of(std::string_view kind, std::string_view name);

/// The operations of the direct algorithm for a convolution, matrix product, Attention or
/// Recurrent, and 0 for the rest.
double flops_of(const Operator& op, std::span<const TensorInfo> inputs, const TensorInfo& output);

}  // namespace tilewise
