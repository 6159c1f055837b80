#pragma once

#include <map>

#include "runtime/run/observer.h"

namespace tilewise {

/// Gathers the steps of a call. Those of a loop's later trips are added to the first trip's.
class Reporter final : public RunObserver {
 public:
  Reporter(const Backend& backend, bool is_timed) : backend_(&backend), is_timed_(is_timed) {}

  void scheduled(const PlanRequest& request, const Schedule& schedule) override;
  void planned(const Plan& plan) override;
  const Stopwatch* stopwatch() override;
  void segment_done() override;
  void restart() override { *this = Reporter(*backend_, is_timed_); }

  PlanReport report() && { return std::move(report_); }

 private:
  const Backend* backend_;
  bool is_timed_;
  PlanReport report_;
  std::vector<StepReport> current_;
  std::string current_key_;                    // its segment and its operators
  std::map<std::string, size_t> first_steps_;  // where those of each key begin in the report
  std::optional<Stopwatch> stopwatch_;
};

}  // namespace tilewise
