#include "onnx/reader/node_order.h"

#include <unordered_map>

#include "core/fail.h"

namespace tilewise::onnx {
namespace {

std::set<std::string_view> names_captured(const GraphProto& graph) {
  std::set<std::string_view> names = names_read(graph);
  for (const ValueInfoProto& input : graph.inputs) names.erase(input.name);
  for (const TensorProto& tensor : graph.initializers) names.erase(tensor.name);
  for (const NodeProto& node : graph.nodes) {
    for (const std::string_view output : node.outputs) names.erase(output);
  }
  return names;
}

std::vector<std::string_view> names_read_by(const NodeProto& node) {
  std::vector<std::string_view> names = node.inputs;
  for (const AttributeProto& attribute : node.attributes) {
    const auto* graph = std::get_if<Subgraph>(&attribute.value);
    if (graph == nullptr) continue;
    const std::set<std::string_view> captured = names_captured(**graph);
    names.insert(names.end(), captured.begin(), captured.end());
  }
  return names;
}

}  // namespace

std::set<std::string_view> names_read(const GraphProto& graph) {
  std::set<std::string_view> names;
  for (const NodeProto& node : graph.nodes) {
    for (const std::string_view name : names_read_by(node)) names.insert(name);
  }
  for (const ValueInfoProto& output : graph.outputs) names.insert(output.name);
  return names;
}

std::vector<const NodeProto*> in_topological_order(const std::vector<NodeProto>& nodes) {
  std::unordered_map<std::string_view, size_t> makers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string_view output : nodes[i].outputs) {
      require(output.empty() || makers.emplace(output, i).second, "\"{}\" is defined twice",
              output);
    }
  }

  // Depth first, on a stack of its own, since a chain of nodes may be of any length.
  enum class Progress : uint8_t { unseen, waiting, placed };
  struct Visit {
    size_t node;
    std::vector<std::string_view> awaited;
  };
  std::vector<Progress> progress(nodes.size(), Progress::unseen);
  std::vector<Visit> stack;
  const auto visit = [&](size_t node) {
    if (progress[node] != Progress::unseen) return;
    progress[node] = Progress::waiting;
    stack.push_back({node, names_read_by(nodes[node])});
  };

  std::vector<const NodeProto*> order;
  for (size_t root = 0; root < nodes.size(); ++root) {
    visit(root);
    while (!stack.empty()) {
      Visit& top = stack.back();
      if (top.awaited.empty()) {
        progress[top.node] = Progress::placed;
        order.push_back(&nodes[top.node]);
        stack.pop_back();
        continue;
      }
      const auto maker = makers.find(top.awaited.back());
      top.awaited.pop_back();
      if (maker == makers.end()) continue;
      require(progress[maker->second] != Progress::waiting,
              "the graph has a cycle: \"{}\" is computed from itself", maker->first);
      visit(maker->second);
    }
  }
  return order;
}

}  // namespace tilewise::onnx
