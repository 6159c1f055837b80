#include <algorithm>
#include <set>

#include "graph/network.h"

namespace tilewise {
namespace {

void remove_unused(Network& network) {
  std::set<int> needed;
  for (const Value output : network.outputs) needed.insert(output.id);
  std::vector<Node> kept;
  for (auto node = network.nodes.rbegin(); node != network.nodes.rend(); ++node) {
    const auto is_needed = [&](Value output) { return needed.contains(output.id); };
    if (std::none_of(node->outputs.begin(), node->outputs.end(), is_needed)) continue;
    for (const Value input : node->inputs) needed.insert(input.id);
    kept.push_back(std::move(*node));
  }
  std::reverse(kept.begin(), kept.end());
  network.nodes = std::move(kept);
  std::erase_if(network.constants,
                [&](const auto& entry) { return !needed.contains(entry.first); });
}

/// Records the outputs that come out as constants, which leaves the node unused if all do.
void try_folding(Network& network, Node& node) {
  const auto is_constant = [&](Value v) {
    return v == Value{} || network.constants.contains(v.id);
  };
  if (!std::all_of(node.inputs.begin(), node.inputs.end(), is_constant)) return;
  Program program;
  NodeTracer tracer(program, network.constants);
  tracer.trace(node);
  for (Value& output : node.outputs) {
    if (const std::optional<Tensor>& constant = program[tracer.tensor_of(output)].constant) {
      network.constants[output.id] = *constant;
      output = network.new_value();
    }
  }
}

}  // namespace

void fold_constants(Network& network) {
  remove_unused(network);
  for (Node& node : network.nodes) try_folding(network, node);
  remove_unused(network);
}

}  // namespace tilewise
