// One network serves calls that differ in more than their shapes. Its defaults are constants, to be
// folded and packed like any others, unless a caller feeds them. A caller may want only some of the
// outputs. And a loop that is usually short may turn out to be long. Each such case gets its own
// specialisation.
#pragma once

#include <tilewise/model.h>

#include <algorithm>
#include <list>

#include "core/fork.h"
#include "runtime/plan/planner.h"

namespace tilewise {

struct SpecializationKey {
  std::vector<std::string> fed_defaults{};
  std::vector<size_t> outputs{};  ///< the indices of those that are wanted, rising; none for all
  Unrolling unrolling = Unrolling::where_short;

  friend bool operator==(const SpecializationKey&, const SpecializationKey&) = default;
};

/// A folded network, and its blocks.
class Specialization {
 public:
  Specialization(SpecializationKey key, std::shared_ptr<const Network> network, Planner& planner);
  ~Specialization();
  Specialization(const Specialization&) = delete;
  Specialization& operator=(const Specialization&) = delete;

  const SpecializationKey& key() const { return key_; }
  const Network& network() const { return *network_; }
  const Blocks& blocks() const { return blocks_; }
  /// Where an output of the model, which must be wanted, is among those of its last segment.
  size_t position_of(size_t output) const {
    const std::vector<size_t>& wanted = key_.outputs;
    return wanted.empty() ? output : std::ranges::lower_bound(wanted, output) - wanted.begin();
  }
  /// Of an output of its last segment.
  const std::string& output_name(size_t index) const;
  /// Whether it is one segment, whose plan follows from the shapes that the inputs declare.
  bool has_one_shape() const { return has_one_shape_; }

 private:
  friend class Specializations;

  SpecializationKey key_;
  std::shared_ptr<const Network> network_;
  Planner* planner_;
  Blocks blocks_;
  std::set<const Segment*> segments_;
  bool has_one_shape_;
};

/// The specialisation for an empty key, and the most recently used others. It is thread-safe.
class Specializations {
 public:
  Specializations(Network network, Planner& planner);

  const Specialization& plain() const { return *plain_; }
  /// A network that has all the ports and defaults.
  const Network& source() const { return source_.defaults.empty() ? plain_->network() : source_; }
  /// The defaults among these inputs.
  std::vector<std::string> fed_defaults(const Inputs& inputs) const;
  std::shared_ptr<const Specialization> get(const SpecializationKey& key);

 private:
  using Shared = std::shared_ptr<const Specialization>;

  /// Makes it the most recently used.
  Shared find(FunctionRef<bool(const SpecializationKey&)> matches);
  std::shared_ptr<const Network> network_for(const std::vector<std::string>& fed_defaults);

  Planner* planner_;
  Network source_;  // empty, if there are no defaults
  Shared plain_;
  SingleFlight folding_;
  ForkSafeMutex mutex_;
  std::list<Shared> others_;  // the most recent first
};

}  // namespace tilewise
