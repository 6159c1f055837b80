#include "graph/segments.h"

#include <algorithm>
#include <set>

namespace tilewise {

namespace {

class Splitter {
 public:
  explicit Splitter(const Network& network) : network_(&network), segments_(1) {}

  std::vector<Segment> run() && {
    cut();
    mark_what_decides_shapes();
    for (size_t index = 0; index < segments_.size(); ++index) {
      for (const Node& node : segments_[index].nodes) {
        for (const Value input : node.inputs) connect(input, index);
      }
    }
    for (const Value output : network_->outputs) connect(output, segments_.size() - 1);
    segments_.back().outputs = network_->outputs;
    return std::move(segments_);
  }

 private:
  /// Begins a segment wherever a node needs elements that the current one computes from data.
  void cut() {
    std::set<int> known{Value{}.id};  // the values whose elements can be had when planning
    for (const auto& constant : network_->constants) known.insert(constant.first);
    for (const Node& node : network_->nodes) {
      for (const size_t index : node.parameters) {
        const int id = node.inputs[index].id;
        const bool was_unknown = known.insert(id).second;
        if (was_unknown && made_in_.contains(id) && made_in_[id] + 1 == segments_.size())
          segments_.emplace_back();
      }
      const auto is_known = [&](Value input) { return known.contains(input.id); };
      const bool folds =
          node.reads_only_shapes || std::all_of(node.inputs.begin(), node.inputs.end(), is_known);
      for (const Value output : node.outputs) {
        made_in_[output.id] = segments_.size() - 1;
        if (folds) known.insert(output.id);
        if (folds && !node.reads_only_shapes) foldable_.insert(output.id);
      }
      segments_.back().nodes.push_back(node);
    }
  }

  /// From the parameters back, through the nodes that can be folded.
  void mark_what_decides_shapes() {
    const auto folds_for_a_shape = [&](Value v) {
      return deciding_.contains(v.id) && foldable_.contains(v.id);
    };
    for (auto segment = segments_.rbegin(); segment != segments_.rend(); ++segment) {
      for (auto node = segment->nodes.rbegin(); node != segment->nodes.rend(); ++node) {
        for (const size_t index : node->parameters) deciding_.insert(node->inputs[index].id);
        node->must_fold =
            std::any_of(node->outputs.begin(), node->outputs.end(), folds_for_a_shape);
        if (!node->must_fold) continue;
        for (const Value input : node->inputs) deciding_.insert(input.id);
      }
    }
  }

  /// Makes a value an input of a segment that reads it, and an output of the one that makes it.
  void connect(Value value, size_t reader) {
    if (value == Value{} || network_->constants.contains(value.id)) return;
    const auto maker = made_in_.find(value.id);
    if (maker != made_in_.end() && maker->second == reader) return;
    std::vector<Segment::Input>& inputs = segments_[reader].inputs;
    const auto is_it = [&](const Segment::Input& input) { return input.value == value; };
    if (std::any_of(inputs.begin(), inputs.end(), is_it)) return;
    inputs.push_back({value, deciding_.contains(value.id)});
    if (maker == made_in_.end()) return;
    std::vector<Value>& outputs = segments_[maker->second].outputs;
    if (std::find(outputs.begin(), outputs.end(), value) == outputs.end()) outputs.push_back(value);
  }

  const Network* network_;
  std::vector<Segment> segments_;
  std::map<int, size_t> made_in_;  // the segment of each value that a node makes
  std::set<int> foldable_;         // made from known elements alone
  std::set<int> deciding_;         // the parameters, and what they are folded from
};

}  // namespace

std::vector<Segment> split_into_segments(const Network& network) { return Splitter(network).run(); }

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
