#include "graph/segments.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "graph/sources.h"
#include "reference/numbers.h"

namespace tilewise {
namespace {

using ValueSet = std::unordered_set<int>;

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

std::vector<const Node*> nodes_needed_for(const std::vector<Value>& outputs,
                                          const std::vector<Node>& nodes) {
  ValueSet needed;
  for (const Value output : outputs) needed.insert(output.id);
  const auto is_needed = [&](Value value) { return needed.contains(value.id); };
  std::vector<const Node*> kept;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, is_needed)) continue;
    for (const Value value : outer_values_read(*node)) needed.insert(value.id);
    kept.push_back(&*node);
  }
  std::ranges::reverse(kept);
  return kept;
}

class Splitter {
 public:
  Splitter(const Network& network, Unrolling unrolling)
      : network_(&network), unrolls_(unrolling == Unrolling::where_short), sources_(network) {
    for (const auto& constant : network.constants) known_.insert(constant.first);
  }

  Blocks split(const std::vector<Value>& outputs) && {
    Level top{.depth = 0};
    top_ = &top;
    for (const Node* node : nodes_needed_for(outputs, network_->nodes)) place(*node, top);
    for (const Value output : outputs) connect(output, top);
    Segment& last = open_segment(top);
    last.outputs = outputs;
    last.is_last = true;
    close_segment(top);
    for (const auto& [value, block] : last_readers_) block->last_uses.push_back({value});
    return std::move(top.blocks);
  }

 private:
  /// The network itself, or a body that is not unrolled.
  struct Level {
    int depth;
    Blocks blocks{};
    Segment* open = nullptr;  ///< the last block, if nodes can still join it
    ValueSet at_hand{};       ///< its inputs, and what it makes
  };

  bool follows_from_known(const std::vector<Value>& values, int depth) const {
    return std::ranges::all_of(sources_.origins(values, depth),
                               [&](Value origin) { return known_.contains(origin.id); });
  }

  /// Whether it has a small constant count, or is mere arithmetic on shapes.
  bool is_short_loop(const Node& loop, int depth) const {
    const auto count = network_->constants.find(loop.bodies[0].trip_count.id);
    if (count != network_->constants.end()) {
      const Tensor& trips = count->second;
      return trips.info().elements() != 1 || reference::read(trips)[0] <= most_unrolled_trips;
    }
    std::vector<Value> touched = loop.bodies[0].outputs;
    touched.insert(touched.end(), loop.inputs.begin(), loop.inputs.end());
    return follows_from_known(touched, depth);
  }

  /// A body that is traced cannot be cut. So each of its parameters must be given from outside, or
  /// follow from known values.
  bool can_trace(const Node& outer, int depth) const {
    bool can = true;
    for_each_node(outer, [&](const Node& node) {
      if (is_loop(node)) can = can && unrolls_ && is_short_loop(node, depth);
      if (!node.lower || (!unrolls_ && network_->has_sequences(node))) can = false;
    });
    if (!can || outer.bodies.empty()) return can;
    std::vector<Value> inner = parameters_of(outer);
    std::erase_if(inner, [&](Value value) { return sources_.depth_of(value) <= depth; });
    return follows_from_known(inner, depth);
  }

  void place(const Node& node, Level& level) {
    can_trace(node, level.depth) ? add_to_segment(node, level) : add_block(node, level);
  }

  /// Begins a segment if the node needs elements that the open one computes from data.
  void add_to_segment(const Node& node, Level& level) {
    for (const Value parameter : sources_.origins(parameters_of(node), level.depth)) {
      if (!known_.insert(parameter.id).second) continue;
      const auto maker = makers_.find(parameter.id);
      if (maker != makers_.end() && maker->second == level.open) close_segment(level);
    }
    Segment& segment = open_segment(level);
    for (const Value value : outer_values_read(node)) connect(value, level);
    segment.nodes.push_back(&node);
    for (const Value output : node.outputs) {
      level.at_hand.insert(output.id);
      makers_[output.id] = &segment;
      if (follows_from_known(sources_.of(output), level.depth)) known_.insert(output.id);
    }
  }

  void add_block(const Node& node, Level& level) {
    close_segment(level);
    Block& block = level.blocks.emplace_back(Block{.node = &node});
    for (const Value input : node.inputs) hand_on(input);
    for (const Body& body : node.bodies) {
      if (is_loop(node)) known_.insert(body.inputs[0].id);  // the number of the trip
      Level inner{.depth = level.depth + 1};
      for (const Node& each : body.nodes) place(each, inner);
      close_segment(inner);
      for (const Value output : body.outputs) hand_on(output);
      block.bodies.push_back(std::move(inner.blocks));
    }
  }

  static Segment& open_segment(Level& level) {
    if (level.open == nullptr) level.open = &level.blocks.emplace_back().segment;
    return *level.open;
  }

  /// Makes a value an input of the open segment, unless that has it.
  void connect(Value value, Level& level) {
    Segment& segment = open_segment(level);
    if (network_->constants.contains(value.id) || !level.at_hand.insert(value.id).second) return;
    segment.inputs.push_back({value});
    hand_on(value);
  }

  /// Makes a value an output of the segment that computes it, if one does.
  void hand_on(Value value) {
    if (value == Value{}) return;
    last_readers_[value.id] = &top_->blocks.back();
    const auto maker = makers_.find(value.id);
    if (maker == makers_.end() || !handed_on_.insert(value.id).second) return;
    if (network_->sequences.contains(value.id)) throw CannotUnroll{};
    maker->second->outputs.push_back(value);
  }

  /// Marks the parameters of the segment, and all that they are folded from.
  void close_segment(Level& level) {
    Segment* segment = std::exchange(level.open, nullptr);
    if (segment == nullptr) return;
    level.at_hand.clear();
    const auto is_made_here = [&](Value value) {
      const auto maker = makers_.find(value.id);
      return maker != makers_.end() ? maker->second == segment
                                    : sources_.depth_of(value) > level.depth;
    };
    ValueSet deciding;
    for (const Node* node : segment->nodes) {
      std::vector<Value> pending = parameters_of(*node);
      while (!pending.empty()) {
        const Value value = pending.back();
        pending.pop_back();
        if (!deciding.insert(value.id).second || !is_made_here(value)) continue;
        pending.insert(pending.end(), sources_.of(value).begin(), sources_.of(value).end());
      }
    }
    const auto decides = [&](Value value) { return deciding.contains(value.id); };
    for (Segment::Input& input : segment->inputs) input.by_value = decides(input.value);
    for (const Node* outer : segment->nodes) {
      for_each_node(*outer, [&](const Node& node) {
        if (std::ranges::any_of(node.outputs, decides)) segment->must_fold.insert(&node);
      });
    }
  }

  const Network* network_;
  bool unrolls_;
  Sources sources_;
  Level* top_ = nullptr;
  /// The constants, the shapes, the parameters so far, and what follows from those alone. Such
  /// values are small, so a segment can take them by value and fold them.
  ValueSet known_;
  std::unordered_map<int, Segment*> makers_;
  ValueSet handed_on_;
  std::unordered_map<int, Block*> last_readers_;  // among the blocks of the top level
};

}  // namespace

Blocks split_into_blocks(const Network& network, const std::vector<Value>& outputs,
                         Unrolling unrolling) {
  try {
    return Splitter(network, unrolling).split(outputs);
  } catch (const CannotUnroll&) {
    return Splitter(network, Unrolling::never).split(outputs);
  }
}

}  // namespace tilewise
