#include <algorithm>

#include "ops/describe.h"
#include "reference/reference.h"
#include "runtime/plan/schedule.h"

namespace tilewise {
namespace {

constexpr size_t most_steps = 3;

std::vector<int> count_readers(const Schedule& schedule) {
  std::vector<int> readers(schedule.tensor_count());
  for (const ScheduledStep& scheduled : schedule.steps) {
    for (const TensorId input : scheduled.inputs) ++readers[input];
  }
  for (const TensorId output : schedule.outputs) ++readers[output];
  return readers;
}

bool has_fast_kernel(const ScheduledStep& scheduled) {
  return scheduled.offer != nullptr && !scheduled.is_transfer() &&
         scheduled.offer->algorithm != reference::algorithm;
}

bool is_convolution(const ScheduledStep& scheduled) {
  return std::holds_alternative<Conv2d>(scheduled.op());
}

/// The requests of the first step and of the convolutions after it, for as long as each hands its
/// output to the next alone. None, if the first step stands by itself.
std::vector<Request> leading_run(const Schedule& schedule, std::span<const ScheduledStep> steps,
                                 const std::vector<int>& readers) {
  std::vector<Request> run;
  if (!has_fast_kernel(steps[0])) return run;
  for (size_t i = 1; i < std::min(steps.size(), most_steps); ++i) {
    if (!is_convolution(steps[i]) || !has_fast_kernel(steps[i])) break;
    const TensorId input = steps[i].inputs[0];
    if (input != steps[i - 1].output || readers[input] != 1) break;
    if (i == 1) run.push_back(schedule.request_of(steps[0]));
    run.push_back(schedule.request_of(steps[i]));
  }
  return run;
}

/// It goes by the name of its first convolution.
ScheduledStep joined(std::span<const ScheduledStep> steps, std::span<const Request> requests,
                     const Offer& offer) {
  const ScheduledStep& main = *std::find_if(steps.begin(), steps.end(), is_convolution);
  ScheduledStep whole{main.step, {steps[0].inputs[0]}, steps.back().output, &offer};
  for (const ScheduledStep& part : steps) {
    whole.inputs.insert(whole.inputs.end(), part.inputs.begin() + 1, part.inputs.end());
    whole.joined.push_back(part.step);
  }
  for (const Request& part : requests) {
    if (!std::holds_alternative<Conv2d>(part.op)) continue;
    whole.joined_flops +=
        flops_of(part.op, std::array{part.input(0), part.input(1)}, part.output());
  }
  return whole;
}

}  // namespace

void join_steps(Schedule& schedule, const Backend& backend) {
  std::vector<ScheduledStep>& steps = schedule.steps;
  if (std::ranges::none_of(steps, is_convolution)) return;
  const std::vector<int> readers = count_readers(schedule);
  auto kept = steps.begin();
  for (std::span rest(steps); !rest.empty(); ++kept) {
    std::vector<Request> run = leading_run(schedule, rest, readers);
    for (; run.size() > 1; run.pop_back()) {
      std::optional<Offer> offer = backend.joint_offer(run);
      if (!offer || offer->cost >= 0) continue;
      *kept = joined(rest.first(run.size()), run, schedule.keep(std::move(*offer)));
      break;
    }
    if (run.size() <= 1 && &*kept != rest.data()) *kept = std::move(rest[0]);
    rest = rest.subspan(std::max<size_t>(run.size(), 1));
  }
  steps.erase(kept, steps.end());
}

}  // namespace tilewise
