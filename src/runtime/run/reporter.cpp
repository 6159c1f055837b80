#include "runtime/run/reporter.h"

#include "core/fail.h"
#include "runtime/plan/report.h"

namespace tilewise {

void Reporter::scheduled(const PlanRequest& request, const Schedule& schedule) {
  current_ = report_steps(schedule, *backend_);
  current_key_ = formatted("{} {}", static_cast<const void*>(request.segment),
                           static_cast<int>(request.storage));
  for (const StepReport& step : current_) current_key_.append(" ").append(step.op);
}

void Reporter::planned(const Plan& plan) {
  report_.arena_bytes = std::max(report_.arena_bytes, plan.memory().arena_bytes);
  report_.live_bytes = std::max(report_.live_bytes, plan.memory().live_bytes);
  report_.scratch_bytes = std::max(report_.scratch_bytes, plan.memory().scratch_bytes);
}

const Stopwatch* Reporter::stopwatch() {
  if (!is_timed_) return nullptr;
  stopwatch_ = {current_, stopwatch_ ? stopwatch_->origin : std::chrono::steady_clock::now()};
  return &*stopwatch_;
}

void Reporter::segment_done() {
  std::vector<StepReport>& steps = report_.steps;
  const auto [entry, is_new] = first_steps_.try_emplace(current_key_, steps.size());
  if (is_new) {
    steps.insert(steps.end(), current_.begin(), current_.end());
    return;
  }
  for (size_t i = 0; i < current_.size(); ++i) {
    StepReport& total = steps[entry->second + i];
    total.flops += current_[i].flops;
    total.seconds += current_[i].seconds;
    for (size_t k = 0; k < std::min(total.launches.size(), current_[i].launches.size()); ++k)
      total.launches[k].seconds += current_[i].launches[k].seconds;
  }
}

}  // namespace tilewise
