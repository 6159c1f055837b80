#include "graph/segments.h"

#include <algorithm>
#include <set>

#include "core/fail.h"
#include "graph/sources.h"
#include "graph/trace/node_tracer.h"
#include "ops/describe.h"

namespace tilewise {
namespace {

constexpr size_t most_remade_nodes = 200'000;

/// The values whose elements tracing the node reads, in its bodies too.
std::vector<Value> parameters_of(const Node& outer) {
  std::vector<Value> values;
  for_each_node(outer, [&](const Node& node) {
    for (const size_t index : node.parameters) values.push_back(node.inputs[index]);
    for (const Body& body : node.bodies) values.push_back(body.condition);
  });
  std::erase(values, Value{});
  return values;
}

class Splitter {
 public:
  explicit Splitter(const Network& network) : network_(&network), sources_(network), segments_(1) {
    for (const auto& constant : network.constants) known_.insert(constant.first);
  }

  std::vector<Segment> run() && {
    for (const Node& node : network_->nodes) {
      with_context([&] { return label_of(node.kind, node.name); }, [&] { place(node); });
    }
    for (const Value output : network_->outputs) connect(output);
    segments_.back().outputs = network_->outputs;
    segments_.back().is_last = true;
    mark_what_decides_shapes();
    return std::move(segments_);
  }

 private:
  bool follows_from_known(const std::vector<Value>& values) const {
    const std::vector<Value> origins = sources_.outer_origins(values);
    return std::all_of(origins.begin(), origins.end(),
                       [&](Value origin) { return known_.contains(origin.id); });
  }

  void expect_no_loop_on_data(const Node& node) const {
    for (const Body& body : node.bodies) {
      require(follows_from_known(sources_.carried_into(body.condition)),
              "a loop whose condition depends on data that its body computes is not supported");
    }
  }

  /// Begins a segment if the node needs elements that the current one computes from data.
  void place(Node node) {
    for_each_node(node, [&](const Node& loop) { expect_no_loop_on_data(loop); });
    for (const Value parameter : sources_.outer_origins(parameters_of(node))) {
      if (!known_.insert(parameter.id).second) continue;
      require(!network_->sequences.contains(parameter.id),
              "a sequence that is computed from data cannot decide a shape in its body");
      if (!node.bodies.empty()) deciding_in_bodies_.insert(parameter.id);
      const auto maker = made_in_.find(parameter.id);
      if (maker == made_in_.end() || maker->second + 1 != segments_.size()) continue;
      segments_.emplace_back();
      at_hand_.clear();
    }
    remake_sequences_for(node);
    append(node);

    for (Value& output : node.outputs) {
      made_in_[output.id] = segments_.size() - 1;
      if (follows_from_known(sources_.of(output))) {
        known_.insert(output.id);
        foldable_.insert(output.id);
      }
      if (network_->sequences.contains(output.id)) {
        sequence_maker_of_[output.id] = sequence_makers_.size();
      } else {
        output = {};
      }
    }
    const auto is_sequence = [](Value output) { return output != Value{}; };
    if (std::any_of(node.outputs.begin(), node.outputs.end(), is_sequence))
      sequence_makers_.push_back(std::move(node));
  }

  /// A sequence exists only while a segment is traced, so each that reads it makes it anew.
  void remake_sequences_for(const Node& reader) {
    std::set<size_t> makers;
    std::vector<const Node*> pending{&reader};
    while (!pending.empty()) {
      const Node* node = pending.back();
      pending.pop_back();
      for (const Value value : outer_values_read(*node)) {
        const auto maker = sequence_maker_of_.find(value.id);
        if (maker == sequence_maker_of_.end() || at_hand_.contains(value.id)) continue;
        if (makers.insert(maker->second).second)
          pending.push_back(&sequence_makers_[maker->second]);
      }
    }
    remade_nodes_ += makers.size();
    require(remade_nodes_ <= most_remade_nodes,
            "making sequences anew after each shape that depends on data takes more than {} nodes",
            most_remade_nodes);
    for (const size_t maker : makers) append(sequence_makers_[maker]);
  }

  std::vector<Value> outer_values_read(const Node& outer) const {
    std::vector<Value> values;
    for_each_node(outer, [&](const Node& node) {
      values.insert(values.end(), node.inputs.begin(), node.inputs.end());
      for (const Body& body : node.bodies)
        values.insert(values.end(), body.outputs.begin(), body.outputs.end());
    });
    std::erase_if(values, [&](Value v) { return v == Value{} || sources_.is_inner(v); });
    return values;
  }

  void append(const Node& node) {
    for (const Value value : outer_values_read(node)) connect(value);
    for (const Value output : node.outputs) at_hand_.insert(output.id);
    segments_.back().nodes.push_back(node);
  }

  /// Makes a value an input of the current segment, and an output of the one that makes it.
  void connect(Value value) {
    if (network_->constants.contains(value.id) || !at_hand_.insert(value.id).second) return;
    segments_.back().inputs.push_back({value});
    const auto maker = made_in_.find(value.id);
    if (maker != made_in_.end() && passed_on_.insert(value.id).second)
      segments_[maker->second].outputs.push_back(value);
  }

  bool can_fold(Value value) const {
    return value != Value{} && (sources_.is_inner(value) || foldable_.contains(value.id));
  }

  /// The parameters, and what they are folded from.
  std::set<int> deciding_values() const {
    std::set<int> deciding;
    for (const Node& node : network_->nodes) {
      std::vector<Value> pending = parameters_of(node);
      while (!pending.empty()) {
        const Value value = pending.back();
        pending.pop_back();
        if (!deciding.insert(value.id).second || !can_fold(value)) continue;
        pending.insert(pending.end(), sources_.of(value).begin(), sources_.of(value).end());
      }
    }
    return deciding;
  }

  void mark_what_decides_shapes() {
    const std::set<int> deciding = deciding_values();
    const auto folds_for_a_shape = [&](Value v) { return deciding.contains(v.id) && can_fold(v); };
    const auto mark = [&](Node& node) {
      node.must_fold = std::any_of(node.outputs.begin(), node.outputs.end(), folds_for_a_shape);
    };
    for (Segment& segment : segments_) {
      for (Segment::Input& input : segment.inputs) {
        input.by_value = deciding.contains(input.value.id);
        input.decides_in_body = deciding_in_bodies_.contains(input.value.id);
      }
      for (Node& node : segment.nodes) for_each_node(node, mark);
    }
  }

  const Network* network_;
  Sources sources_;
  std::vector<Segment> segments_;
  std::set<int> at_hand_;          // the inputs of the current segment, and what it makes
  std::map<int, size_t> made_in_;  // the first segment that makes each outer value
  std::set<int> passed_on_;        // those of them that a later segment reads
  std::set<int> known_;            // the outer values whose elements can be had when planning
  std::set<int> foldable_;         // those of them that are made from known elements alone
  std::set<int> deciding_in_bodies_;
  std::vector<Node> sequence_makers_;  // in order, and with no outputs but their sequences
  std::map<int, size_t> sequence_maker_of_;
  size_t remade_nodes_ = 0;
};

}  // namespace

std::vector<Segment> split_into_segments(const Network& network) { return Splitter(network).run(); }

Program trace(const Segment& segment, const Constants& constants,
              const std::vector<Tensor>& inputs) {
  Program program;
  program.feeds_later_segments = !segment.is_last;
  TracingEffort effort;
  NodeTracer tracer(program, constants, effort);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Segment::Input& input = segment.inputs[i];
    const TensorInfo& info = inputs[i].info();
    constexpr int64_t most_parameter_elements = 1 << 16;
    // A body cannot be cut, so all the way from this data to the shape would run on the reference.
    require(!input.decides_in_body || info.elements() <= most_parameter_elements,
            "the elements of {} decide a shape or a condition within a branch or a loop, which is "
            "supported for at most {}",
            info, most_parameter_elements);
    const TensorId id = program.add_tensor(info);
    program.inputs.push_back(id);
    tracer.bind(input.value, input.by_value ? program.add_constant(inputs[i].clone()) : id);
  }
  for (const Node& node : segment.nodes) tracer.trace(node);
  for (const Value output : segment.outputs) program.outputs.push_back(tracer.tensor_of(output));
  return program;
}

}  // namespace tilewise
