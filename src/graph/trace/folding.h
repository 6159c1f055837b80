// Which operators on constants are computed while tracing. That is done by the reference, which is
// slow, and the result takes memory for as long as its plan lives.
#pragma once

#include <tilewise/operators.h>

#include <span>

namespace tilewise {

/// Whether it is worth keeping such weights narrow. Others are widened once.
bool is_large_matrix(const TensorInfo& weights);

bool is_worth_folding(const Operator& op, std::span<const TensorInfo> inputs,
                      const TensorInfo& output);

/// For an operator that decides a shape, and so has no choice. Throws if it would take very long.
void expect_foldable(const Operator& op, std::span<const TensorInfo> inputs,
                     const TensorInfo& output);

}  // namespace tilewise
