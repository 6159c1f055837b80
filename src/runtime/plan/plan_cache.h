#pragma once

#include <list>

#include "core/fork.h"
#include "graph/segments.h"
#include "runtime/plan/plan.h"

namespace tilewise {

/// The most recently used plans of one segment. It is thread-safe.
class PlanCache {
 public:
  explicit PlanCache(Segment segment) : segment_(std::move(segment)) {}

  const Segment& segment() const { return segment_; }

  /// The plan for these inputs, which `make` supplies if it is not at hand. Meanwhile other threads
  /// can use the plans that are.
  std::shared_ptr<const Plan> get(const std::vector<Tensor>& inputs, HalfStorage storage,
                                  FunctionRef<Plan()> make);

  /// Those that are in use stay valid.
  void clear();

 private:
  struct Entry {
    std::vector<TensorInfo> infos;
    std::string elements;  // of the inputs that are traced by value
    HalfStorage storage = HalfStorage::narrow;
    std::shared_ptr<const Plan> plan;
  };

  std::shared_ptr<const Plan> find(const std::vector<Tensor>& inputs, const Entry& wanted);

  Segment segment_;
  SingleFlight planning_;
  ForkSafeMutex mutex_;
  std::list<Entry> entries_;  // the most recent first
};

}  // namespace tilewise
