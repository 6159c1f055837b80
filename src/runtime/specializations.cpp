#include "runtime/specializations.h"

#include <algorithm>

#include "core/fail.h"

namespace tilewise {
namespace {

constexpr size_t most_other_specializations = 4;

Network with_defaults_as_inputs(Network network, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const Network::Default& fed = network.defaults.at(name);
    network.constants.erase(fed.value.id);
    network.add_input(fed.port, fed.value);
  }
  return network;
}

}  // namespace

Specialization::Specialization(Network source) : network(std::move(source)) {
  require(!network.outputs.empty(), "the model has no outputs");
  fold_constants(network);
  for (Segment& segment : split_into_segments(network)) segments.emplace_back(std::move(segment));
  network.nodes.clear();
}

bool Specialization::needs_elements_to_plan() const {
  const std::vector<Segment::Input>& inputs = segments[0].segment().inputs;
  const auto by_value = [](const Segment::Input& input) { return input.by_value; };
  return segments.size() > 1 || std::any_of(inputs.begin(), inputs.end(), by_value);
}

Specializations::Specializations(Network network)
    : source_(network.defaults.empty() ? Network{} : network),
      plain_(std::make_shared<Specialization>(std::move(network))) {}

std::shared_ptr<Specialization> Specializations::for_inputs(const Inputs& inputs) {
  std::vector<std::string> fed;
  for (const auto& input : inputs) {
    if (source_.defaults.contains(input.first)) fed.push_back(input.first);
  }
  if (fed.empty()) return plain_;
  if (auto specialization = find(fed)) return specialization;

  const SingleFlight::Turn one_at_a_time(folding_);
  if (auto specialization = find(fed)) return specialization;
  std::list<Entry> moving{
      {fed, std::make_shared<Specialization>(with_defaults_as_inputs(source_, fed))}};
  const std::lock_guard lock(mutex_);
  others_.splice(others_.begin(), moving);
  // The oldest is destroyed with the lock let go of.
  if (others_.size() > most_other_specializations)
    moving.splice(moving.end(), others_, --others_.end());
  return others_.front().specialization;
}

std::shared_ptr<Specialization> Specializations::find(const std::vector<std::string>& fed) {
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(others_.begin(), others_.end(),
                                  [&](const Entry& entry) { return entry.fed == fed; });
  if (found == others_.end()) return nullptr;
  others_.splice(others_.begin(), others_, found);
  return found->specialization;
}

void Specializations::clear_plans() {
  for (PlanCache& plans : plain_->segments) plans.clear();
  std::list<Entry> dropped;
  const std::lock_guard lock(mutex_);
  dropped.swap(others_);
}

}  // namespace tilewise
