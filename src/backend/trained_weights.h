#pragma once

#include "backend/backend.h"

namespace tilewise {

/// Whether it has the many long fractions that training leaves, as opposed to the round or repeated
/// numbers that people write. Sums of products with those are not exact. It reads only a sample.
bool has_long_fractions(const Tensor& constant);

/// Whether Request::has_trained_weights applies to the operator. The weights are its second input.
bool multiplies_by_weights(const Operator& op);

/// Sets Request::has_trained_weights for an operator on its own.
void note_trained_weights(Request& request);

}  // namespace tilewise
