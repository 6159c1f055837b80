// Where the elements of a tensor decide a shape, what follows cannot be planned until they are
// known. So a network is cut into segments, each planned when its turn comes. Most have one.
#pragma once

#include "graph/network.h"

namespace tilewise {

struct Segment {
  struct Input {
    Value value;
    /// Its elements are traced as a constant, so other elements need another plan.
    bool by_value = false;
    bool decides_in_body = false;
  };

  std::vector<Input> inputs;
  std::vector<Node> nodes;
  /// What later segments read. For the last one, the network's outputs.
  std::vector<Value> outputs;
  bool is_last = false;
};

/// Throws for control flow that cannot be unrolled while planning.
std::vector<Segment> split_into_segments(const Network& network);

/// `inputs` are in the segment's order. Only the elements of those by value are read.
Program trace(const Segment& segment, const Constants& constants,
              const std::vector<Tensor>& inputs);

}  // namespace tilewise
