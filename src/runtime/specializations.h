// A network's defaults are constants, to be folded and packed like any others. So a caller who
// feeds some of them gets another specialisation of the network, in which those are inputs.
#pragma once

#include <tilewise/model.h>

#include <deque>
#include <list>

#include "core/fork.h"
#include "runtime/plan/plan_cache.h"

namespace tilewise {

/// A network that is folded and cut into segments.
struct Specialization {
  explicit Specialization(Network source);

  bool needs_elements_to_plan() const;

  Network network;  ///< its nodes have gone to the segments
  std::deque<PlanCache> segments;
};

/// The specialisation in which no default is fed, and the most recently used others. It is
/// thread-safe.
class Specializations {
 public:
  explicit Specializations(Network network);

  const Specialization& plain() const { return *plain_; }
  std::shared_ptr<Specialization> for_inputs(const Inputs& inputs);

  void clear_plans();

 private:
  struct Entry {
    std::vector<std::string> fed;
    std::shared_ptr<Specialization> specialization;
  };

  std::shared_ptr<Specialization> find(const std::vector<std::string>& fed);

  Network source_;  // empty, if there are no defaults
  std::shared_ptr<Specialization> plain_;
  SingleFlight folding_;
  ForkSafeMutex mutex_;
  std::list<Entry> others_;  // the most recent first
};

}  // namespace tilewise
