#include <algorithm>
#include <set>

#include "core/fail.h"
#include "graph/trace/node_tracer.h"
#include "os/mapped_file.h"

namespace tilewise {
namespace {

/// Keeps the nodes that lead to `outputs`, and adds all that those read to `needed`.
void keep_needed(std::vector<Node>& nodes, const std::vector<Value>& outputs,
                 std::set<int>& needed) {
  for (const Value output : outputs) needed.insert(output.id);
  std::vector<Node> kept;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const auto is_needed = [&](Value output) { return needed.contains(output.id); };
    if (std::none_of(node->outputs.begin(), node->outputs.end(), is_needed)) continue;
    for (const Value input : node->inputs) needed.insert(input.id);
    for (Body& body : node->bodies) keep_needed(body.nodes, body.outputs, needed);
    kept.push_back(std::move(*node));
  }
  std::reverse(kept.begin(), kept.end());
  nodes = std::move(kept);
}

void remove_unused(Network& network) {
  std::set<int> needed;
  keep_needed(network.nodes, network.outputs, needed);
  std::erase_if(network.constants,
                [&](const auto& entry) { return !needed.contains(entry.first); });
}

/// Records the outputs that come out as constants, which leaves the node unused if all do.
void try_folding(Network& network, Node& node) {
  const auto is_constant = [&](Value v) {
    return v == Value{} || network.constants.contains(v.id);
  };
  if (node.execute || !std::ranges::all_of(node.inputs, is_constant)) return;
  const std::set<const Node*> none;
  NodeTracer tracer(network.constants, none);
  const Program& program = tracer.writer().program();
  tracer.trace(node);
  for (Value& output : node.outputs) {
    if (const std::optional<Tensor>& constant = program[tracer.tensor_of(output)].constant) {
      network.constants[output.id] = *constant;
      output = network.new_value();
    }
  }
}

/// Biases and the like are read where they lie, so each plan would look for an aligned copy.
bool is_small_vector(const Tensor& constant) {
  const TensorInfo& info = constant.info();
  return info.is_dense() && bytes_of(info) <= 64 << 10 &&
         std::ranges::count(info.shape, 1) + 1 >= info.rank();
}

void fold_bodies(Network& network, Node& owner) {
  for (Body& body : owner.bodies) {
    for (Node& node : body.nodes) {
      fold_bodies(network, node);
      try {
        try_folding(network, node);
      } catch (const Error&) {
        continue;  // It is a fault only if the body is ever taken, and then it fails again.
      }
    }
  }
}

}  // namespace

void fold_constants(Network& network) {
  remove_unused(network);
  for (Node& node : network.nodes) {
    fold_bodies(network, node);
    try_folding(network, node);
  }
  remove_unused(network);
  for (auto& [value, constant] : network.constants) {
    if (is_small_vector(constant) && is_mapped(constant))
      release_mapped_pages(std::exchange(constant, constant.clone()));
  }
}

}  // namespace tilewise
