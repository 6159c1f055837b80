#pragma once

#include <tilewise/operators.h>

#include "winograd/matrices.h"

namespace tilewise::winograd {

/// F(tile, kernel) down and across.
struct Schemes {
  Schemes(Size2d tile, Size2d kernel)
      : y{static_cast<int>(tile.height), static_cast<int>(kernel.height)},
        x{static_cast<int>(tile.width), static_cast<int>(kernel.width)} {}

  /// Of a transformed tile.
  int64_t elements() const { return int64_t{y.points()} * x.points(); }
  /// The largest tiles save the most, and are the least accurate.
  bool is_largest() const { return y.points() == max_points && x.points() == max_points; }

  Scheme y;
  Scheme x;
};

}  // namespace tilewise::winograd
