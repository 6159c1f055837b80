// The one harness that holds every fast path to the reference.
#pragma once

#include <set>

#include "harness/random.h"

namespace tilewise::test {

struct Case {
  Operator op;
  std::vector<Tensor> inputs{};
  /// See agrees(). Winograd's algorithms have a tolerance of their own.
  double tolerance = 0;
  /// The inputs from this one on are constants, but for a residual.
  size_t first_constant = SIZE_MAX;
  Fusion fusion{};
  std::optional<Quantization> output_quantization{};
  /// Gives all tensors this order of axes and no gaps, in place of random strides.
  std::optional<Dims> order{};
};

using Algorithms = std::set<std::string>;

/// Runs every algorithm that applies, on every instruction set, with random strides, poisoned
/// scratch and guarded tensors. Each must agree with the reference, and give the same bits on one
/// thread as on three. Returns the algorithms that ran.
Algorithms check(Random& random, const Case& test);

/// At random, makes the case's weights constant and gives it a residual and a channel scale.
void add_random_fusion(Random& random, Case& test, int channel_axis);

}  // namespace tilewise::test
