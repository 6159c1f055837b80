// Those who watch a call to learn how it runs: for a report, or to tune its steps.
#pragma once

#include "runtime/plan/blueprint.h"

namespace tilewise {

/// For each segment that is planned, on each trip of a loop, the members are called in their order.
class RunObserver {
 public:
  virtual ~RunObserver() = default;

  virtual void scheduled(const PlanRequest& request, const Schedule& schedule) = 0;
  virtual void planned(const Plan& /*plan*/) {}
  /// Asked if the plan is about to run. Null if it is not to be timed.
  virtual const Stopwatch* stopwatch() { return nullptr; }
  virtual void segment_done() {}
  /// The call begins again, with nothing unrolled.
  virtual void restart() {}
};

}  // namespace tilewise
