#include "graph/sources.h"

#include <algorithm>
#include <set>

namespace tilewise {

Sources::Sources(const Network& network) : entries_(network.value_count) {
  for (const Node& node : network.nodes) add(node, 0);
}

void Sources::add(const Node& node, int depth) {
  for (const Value output : node.outputs) entries_[output.id].depth = depth;
  for (size_t i = 0; i < std::min(node.inputs.size(), node.data_inputs); ++i) {
    if (node.inputs[i] == Value{}) continue;
    for (const Value output : node.outputs) entries_[output.id].sources.push_back(node.inputs[i]);
  }
  for (const Handover& handover : node.handovers) {
    if (handover.from != Value{}) entries_[handover.to.id].sources.push_back(handover.from);
  }
  for (const Body& body : node.bodies) {
    for (const Value input : body.inputs) entries_[input.id].depth = depth + 1;
    for (const Node& inner : body.nodes) add(inner, depth + 1);
  }
}

std::vector<Value> Sources::origins(std::vector<Value> values, int depth) const {
  std::set<int> seen{Value{}.id};
  std::vector<Value> found;
  while (!values.empty()) {
    const Value value = values.back();
    values.pop_back();
    if (!seen.insert(value.id).second) continue;
    if (depth_of(value) <= depth) {
      found.push_back(value);
    } else {
      values.insert(values.end(), of(value).begin(), of(value).end());
    }
  }
  return found;
}

}  // namespace tilewise
