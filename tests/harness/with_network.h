#pragma once

#include "harness/expect.h"
#include "harness/networks.h"
#include "harness/random.h"

namespace tilewise::test {

/// A network, an input, and what one thread makes of it.
class WithNetwork : public testing::Test {
 protected:
  bool is_right(const Model& model) const { return agrees(model.run(inputs)[0], expected, 0); }

  const Graph graph = mixed_network();
  const Inputs inputs{{"x", Random(0).floats({2, 16, 24, 24})}};
  const Tensor expected = Model(graph, {.threads = 1}).run(inputs)[0];
};

}  // namespace tilewise::test
