#include "runtime/specializations.h"

#include <algorithm>

#include "core/fail.h"

namespace tilewise {
namespace {

constexpr size_t most_other_specializations = 8;

std::shared_ptr<const Network> folded(Network network, const std::vector<std::string>& fed) {
  require(!network.outputs.empty(), "the model has no outputs");
  for (const std::string& name : fed) {
    const Network::Default& input = network.defaults.at(name);
    network.constants.erase(input.value.id);
    network.add_input(input.port, input.value);
  }
  fold_constants(network);
  return std::make_shared<const Network>(std::move(network));
}

void gather_segments(const Blocks& blocks, std::set<const Segment*>& segments) {
  for (const Block& block : blocks) {
    segments.insert(&block.segment);
    for (const Blocks& body : block.bodies) gather_segments(body, segments);
  }
}

bool is_fixed(const Port& port) {
  const auto has_size = [](const Extent& extent) { return extent.size.has_value(); };
  return port.type && port.shape && std::ranges::all_of(*port.shape, has_size);
}

}  // namespace

Specialization::Specialization(SpecializationKey key, std::shared_ptr<const Network> network,
                               Planner& planner)
    : key_(std::move(key)), network_(std::move(network)), planner_(&planner) {
  std::vector<Value> outputs;
  for (const size_t index : key_.outputs) outputs.push_back(network_->outputs[index]);
  blocks_ =
      split_into_blocks(*network_, outputs.empty() ? network_->outputs : outputs, key_.unrolling);
  gather_segments(blocks_, segments_);
  has_one_shape_ = blocks_.size() == 1 && std::ranges::all_of(network_->input_ports, is_fixed) &&
                   std::ranges::none_of(blocks_.back().segment.inputs, &Segment::Input::by_value);
}

Specialization::~Specialization() { planner_->forget(segments_); }

const std::string& Specialization::output_name(size_t index) const {
  return network_->output_ports[key_.outputs.empty() ? index : key_.outputs[index]].name;
}

Specializations::Specializations(Network network, Planner& planner)
    : planner_(&planner),
      source_(network.defaults.empty() ? Network{} : network),
      plain_(std::make_shared<const Specialization>(SpecializationKey{},
                                                    folded(std::move(network), {}), planner)) {}

std::vector<std::string> Specializations::fed_defaults(const Inputs& inputs) const {
  std::vector<std::string> fed;
  for (const auto& input : inputs) {
    if (source_.defaults.contains(input.first)) fed.push_back(input.first);
  }
  return fed;
}

std::shared_ptr<const Specialization> Specializations::get(const SpecializationKey& key) {
  if (key == plain_->key()) return plain_;
  const auto is_it = [&](const SpecializationKey& other) { return other == key; };
  if (Shared found = find(is_it)) return found;

  const SingleFlight::Turn one_at_a_time(folding_);
  if (Shared found = find(is_it)) return found;
  std::list<Shared> moving{
      std::make_shared<const Specialization>(key, network_for(key.fed_defaults), *planner_)};
  const std::lock_guard lock(mutex_);
  others_.splice(others_.begin(), moving);
  // The oldest is destroyed with the lock let go of.
  if (others_.size() > most_other_specializations)
    moving.splice(moving.end(), others_, --others_.end());
  return others_.front();
}

/// Specialisations with the same inputs share their constants, and so their packed weights.
std::shared_ptr<const Network> Specializations::network_for(
    const std::vector<std::string>& fed_defaults) {
  if (fed_defaults.empty()) return plain_->network_;
  const Shared sibling =
      find([&](const SpecializationKey& other) { return other.fed_defaults == fed_defaults; });
  return sibling ? sibling->network_ : folded(source_, fed_defaults);
}

Specializations::Shared Specializations::find(FunctionRef<bool(const SpecializationKey&)> matches) {
  const std::lock_guard lock(mutex_);
  const auto found =
      std::ranges::find_if(others_, [&](const Shared& other) { return matches(other->key()); });
  if (found == others_.end()) return nullptr;
  others_.splice(others_.begin(), others_, found);
  return *found;
}

}  // namespace tilewise
