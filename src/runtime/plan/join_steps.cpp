#include <algorithm>
#include <utility>

#include "ops/describe.h"
#include "ops/quantized.h"
#include "reference/reference.h"
#include "runtime/plan/schedule.h"

namespace tilewise {
namespace {

/// But for the product that ends a squeeze-and-excite block.
constexpr size_t most_steps = 3;

std::vector<int> count_readers(const Schedule& schedule) {
  std::vector<int> readers(schedule.tensor_count());
  for (const ScheduledStep& scheduled : schedule.steps) {
    for (const TensorId input : scheduled.inputs) ++readers[input];
  }
  for (const TensorId output : schedule.outputs) ++readers[output];
  return readers;
}

bool has_fast_kernel(const ScheduledStep& scheduled, const Backend& backend) {
  return scheduled.offer != nullptr && !scheduled.is_transfer() &&
         scheduled.offer->algorithm != reference::algorithm &&
         scheduled.offer->on_accelerator == (backend.accelerator() != nullptr);
}

bool is_convolution(const ScheduledStep& scheduled) { return is_kind_of<Conv2d>(scheduled.op()); }

/// Whether step `i` may follow those before it: a convolution of floats, the plain product that
/// ends a squeeze-and-excite block, or on an accelerator the Add after a quantised convolution.
bool may_follow(std::span<const ScheduledStep> steps, size_t i) {
  if (is_any<Quantized<Conv2d>>(steps[0].op())) {
    const auto* sum = std::get_if<Quantized<Binary>>(&steps[i].op());
    return i == 1 && steps[0].offer->on_accelerator && sum != nullptr &&
           sum->op.function == Binary::Function::add;
  }
  if (i < most_steps) return is_any<Conv2d>(steps[i].op());
  return i == most_steps && std::holds_alternative<Reduce>(steps[0].op()) &&
         steps[i].op() == Operator(Binary{Binary::Function::multiply}) &&
         steps[i].step->fusion.empty();
}

/// The step's other inputs, after the one that the step before hands on.
TensorIds other_inputs(const ScheduledStep& scheduled, TensorId handed_on) {
  if (scheduled.inputs[0] != handed_on) return {scheduled.inputs[0]};
  return {scheduled.inputs.begin() + 1, scheduled.inputs.end()};
}

/// The requests of the first step and of those that may follow it, for as long as each hands its
/// output to the next alone. None, if the first step stands by itself.
std::vector<Request> leading_run(const Schedule& schedule, std::span<const ScheduledStep> steps,
                                 const std::vector<int>& readers, const Backend& backend) {
  std::vector<Request> run;
  if (!has_fast_kernel(steps[0], backend)) return run;
  for (size_t i = 1; i < steps.size(); ++i) {
    if (!may_follow(steps, i) || !has_fast_kernel(steps[i], backend)) break;
    const TensorId handed_on = steps[i - 1].output;
    const bool commutes = !is_convolution(steps[i]) && steps[i].inputs[1] == handed_on;
    if ((steps[i].inputs[0] != handed_on && !commutes) || readers[handed_on] != 1) break;
    if (i == 1) run.push_back(schedule.request_of(steps[0]));
    Request& request = run.emplace_back(schedule.request_of(steps[i]));
    if (commutes) std::swap(request.inputs[0], request.inputs[1]);
  }
  return run;
}

/// It goes by the name of its first convolution.
ScheduledStep joined(std::span<const ScheduledStep> steps, std::span<const Request> requests,
                     const Offer& offer) {
  const ScheduledStep& main = *std::find_if(steps.begin(), steps.end(), is_convolution);
  ScheduledStep whole{main.step, {steps[0].inputs[0]}, steps.back().output, &offer};
  TensorId handed_on = steps[0].inputs[0];
  for (const ScheduledStep& part : steps) {
    const TensorIds others = other_inputs(part, std::exchange(handed_on, part.output));
    whole.inputs.insert(whole.inputs.end(), others.begin(), others.end());
    whole.joined.push_back(part.step);
  }
  for (const Request& part : requests) {
    if (!is_kind_of<Conv2d>(part.op)) continue;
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
    std::vector<Request> run = leading_run(schedule, rest, readers, backend);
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
