#pragma once

#include "harness/random.h"

namespace tilewise::test {

/// For the sweeps of staged products. It fits a kernel of up to 3x3 on an image of at least 6x6.
inline Conv2d random_staged_convolution(Random& r) {
  return {{r.pick({1, 1, 2}), r.pick({1, 1, 1, 3})},
          {r.between(-1, 3), r.between(0, 3), r.between(0, 3), r.between(-1, 3)},
          {r.pick({1, 1, 2}), r.pick({1, 1, 2})},
          r.pick({1, 1, 2}),
          r.activation()};
}

}  // namespace tilewise::test
