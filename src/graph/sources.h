// The data dependencies between the values of a network.
#pragma once

#include "graph/network.h"

namespace tilewise {

class Sources {
 public:
  explicit Sources(const Network& network);

  /// How many bodies lie around its definition. A constant has none.
  int depth_of(Value value) const { return entries_[value.id].depth; }
  /// What its elements are computed from, in one step.
  const std::vector<Value>& of(Value value) const { return entries_[value.id].sources; }

  /// The values among these that are no deeper than `depth`, and those that the deeper ones follow
  /// from.
  std::vector<Value> origins(std::vector<Value> values, int depth) const;

 private:
  struct Entry {
    std::vector<Value> sources;
    int depth = 0;
  };

  void add(const Node& node, int depth);

  std::vector<Entry> entries_;
};

}  // namespace tilewise
