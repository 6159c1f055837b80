#include "graph/segments.h"

#include <algorithm>
#include <set>

namespace tilewise {

std::vector<Segment> split_into_segments(const Network& network) {
  std::vector<Segment> segments(1);
  std::map<int, size_t> made_in;    // for each value that a node makes
  std::set<int> known{Value{}.id};  // the values whose elements are at hand when planning
  for (const auto& constant : network.constants) known.insert(constant.first);

  for (const Node& node : network.nodes) {
    for (const size_t index : node.parameters) {
      const int id = node.inputs[index].id;
      const bool was_unknown = known.insert(id).second;
      if (was_unknown && made_in.contains(id) && made_in[id] + 1 == segments.size()) {
        segments.emplace_back();
      }
    }
    const auto is_known = [&](Value input) { return known.contains(input.id); };
    const bool folds =
        node.reads_only_shapes || std::all_of(node.inputs.begin(), node.inputs.end(), is_known);
    for (const Value output : node.outputs) {
      made_in[output.id] = segments.size() - 1;
      if (folds) known.insert(output.id);
    }
    segments.back().nodes.push_back(node);
  }

  const auto connect = [&](Value value, size_t reader) {
    if (value == Value{} || network.constants.contains(value.id)) return;
    const auto maker = made_in.find(value.id);
    if (maker != made_in.end() && maker->second == reader) return;
    std::vector<Segment::Input>& inputs = segments[reader].inputs;
    const auto is_it = [&](const Segment::Input& input) { return input.value == value; };
    if (std::any_of(inputs.begin(), inputs.end(), is_it)) return;
    inputs.push_back({value, known.contains(value.id)});
    if (maker == made_in.end()) return;
    std::vector<Value>& outputs = segments[maker->second].outputs;
    if (std::find(outputs.begin(), outputs.end(), value) == outputs.end()) outputs.push_back(value);
  };
  for (size_t index = 0; index < segments.size(); ++index) {
    for (const Node& node : segments[index].nodes) {
      for (const Value input : node.inputs) connect(input, index);
    }
  }
  for (const Value output : network.outputs) connect(output, segments.size() - 1);
  segments.back().outputs = network.outputs;
  return segments;
}

Program trace(const Segment& segment, const Constants& constants,
              const std::vector<Tensor>& inputs) {
  Program program;
  NodeTracer tracer(program, constants);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorId id = program.add_tensor(inputs[i].info());
    program.inputs.push_back(id);
    const auto [value, by_value] = segment.inputs[i];
    tracer.bind(value, by_value ? program.add_constant(inputs[i].clone()) : id);
  }
  for (const Node& node : segment.nodes) tracer.trace(node);
  for (const Value output : segment.outputs) program.outputs.push_back(tracer.tensor_of(output));
  return program;
}

}  // namespace tilewise
