// Where a change in the last bit would show. Folding a factor into weights, or joining several
// steps into one function, moves roundings. That is harmless among sums of trained weights, whose
// last bits depend on the order of summation anyway. But 41 * (1 / 41) is below 1, and its floor is
// 0. So a backward dataflow analysis finds the tensors that such rewrites must leave as they are.
#pragma once

#include "graph/program.h"

namespace tilewise {

enum class Sensitivity : uint8_t {
  none,
  /// It reaches an output, a quantiser or a root by arithmetic that can be exact, so whole numbers
  /// must stay whole.
  exact,
  /// It reaches a discontinuous step. Ties and zeros survive even a Softmax or a Tanh on the way.
  decisive,
};

/// By TensorId, for the tensors that the program had when it was analysed.
using Sensitivities = std::vector<Sensitivity>;

Sensitivities sensitivities_of(const Program& program);

/// Whether the step's result jumps as a float input changes: it rounds, compares or ranks.
bool is_discontinuous(const Program& program, const Step& step);
/// Whether the step is `x == x`, which no rounding of x changes.
bool tests_for_nan(const Step& step);

/// Whether it is a constant that has_long_fractions().
bool looks_trained(const Program& program, TensorId id);

/// Whether a convolution or MatMul may take one more addend into its sums, in any order. `result`
/// is the tensor that this gives.
bool may_reorder_sums(const Program& program, const Step& product, Sensitivity result);

}  // namespace tilewise
