// A plan has no jumps, and needs all its shapes before it runs. So a network is cut into segments
// wherever the elements of a computed tensor decide a shape, and around the loops and branches that
// cannot be unrolled. Their bodies are cut in the same way. Most networks are one segment.
#pragma once

#include <list>

#include "graph/network.h"

namespace tilewise {

struct Segment {
  struct Input {
    Value value;
    /// Its elements are traced as a constant, so other elements need another plan.
    bool by_value = false;
  };

  std::vector<Input> inputs;
  std::vector<const Node*> nodes;
  /// The nodes, in bodies too, that a parameter follows from. They are computed while tracing,
  /// whatever the cost.
  std::set<const Node*> must_fold;
  /// What later blocks read. For the last one, the outputs that were asked for.
  std::vector<Value> outputs;
  bool is_last = false;
};

struct Block;
using Blocks = std::list<Block>;

/// A segment, or one node that is executed outside any plan.
struct Block {
  Segment segment{};
  const Node* node = nullptr;
  std::vector<Blocks> bodies{};  ///< of that node
  /// Of a block that is in no body: the values that no later block reads.
  std::vector<Value> last_uses{};
};

/// Whether short loops and sequences are traced into their segment, where they cost nothing.
enum class Unrolling : uint8_t { where_short, never };

/// The blocks that compute those outputs. They point into the network, and the last is a segment.
/// If a sequence would have to leave its segment, nothing is unrolled.
Blocks split_into_blocks(const Network& network, const std::vector<Value>& outputs,
                         Unrolling unrolling);

}  // namespace tilewise
