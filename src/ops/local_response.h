// The window of a LocalResponseNorm, as a box, so that no kernel knows of any region.
#pragma once

#include <tilewise/operators.h>

namespace tilewise {

struct ResponseWindow {
  ResponseWindow(const LocalResponseNorm& op, const Dims& shape);

  /// The most elements of the input that a sum has.
  int64_t terms = 1;
  /// How far it reaches along each axis, which is never further than the axis is long.
  Dims before = Dims::filled(4, 0);
  Dims after = Dims::filled(4, 0);
  /// For the sum of the squares: alpha, over the elements of the whole window.
  double factor = 0;
};

/// The error of a sum in float grows with its terms, so kernels leave longer ones to the reference.
inline constexpr int64_t most_response_terms = 1 << 14;

}  // namespace tilewise
