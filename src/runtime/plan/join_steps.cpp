#include <algorithm>
#include <utility>

#include "ops/describe.h"
#include "ops/quantized.h"
#include "ops/traits.h"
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

/// All but what the step before hands on.
TensorIds other_inputs(const ScheduledStep& scheduled, TensorId handed_on) {
  TensorIds others;
  std::ranges::remove_copy(scheduled.inputs, std::back_inserter(others), handed_on);
  return others;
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

/// An elementwise step on the host, whose output is worth keeping in the cache.
bool may_start_chain(const Schedule& schedule, const ScheduledStep& scheduled) {
  constexpr int64_t fewest_elements = 1 << 16;
  return scheduled.offer != nullptr && !scheduled.offer->on_accelerator &&
         schedule.info(scheduled.output).elements() >= fewest_elements &&
         maps_elements(scheduled.op());
}

/// As leading_run(), for such a step, the like ones after it, and a Reduce that may end them.
std::vector<Request> leading_chain(const Schedule& schedule, std::span<const ScheduledStep> steps,
                                   const std::vector<int>& readers, const Backend& backend) {
  constexpr size_t longest = 16;
  std::vector<Request> chain;
  if (!has_fast_kernel(steps[0], backend)) return chain;
  for (size_t i = 1; i < std::min(steps.size(), longest) && may_start_chain(schedule, steps[i - 1]);
       ++i) {
    const ScheduledStep& next = steps[i];
    const TensorId handed_on = steps[i - 1].output;
    const int64_t uses = std::ranges::count(next.inputs, handed_on);
    if (uses == 0 || readers[handed_on] != uses || !has_fast_kernel(next, backend)) break;
    if (!maps_elements(next.op()) && !is_any<Reduce>(next.op())) break;
    if (i == 1) chain.push_back(schedule.request_of(steps[0]));
    Request& request = chain.emplace_back(schedule.request_of(next));
    for (const TensorId input : next.inputs) request.handed_on.push_back(input == handed_on);
  }
  return chain;
}

/// It goes by the name of its first convolution, or else of its first step.
ScheduledStep joined(std::span<const ScheduledStep> steps, std::span<const Request> requests,
                     const Offer& offer) {
  const auto convolution = std::ranges::find_if(steps, is_convolution);
  const ScheduledStep& main = convolution != steps.end() ? *convolution : steps[0];
  ScheduledStep whole{main.step, {}, steps.back().output, &offer};
  TensorId handed_on = absent;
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
  const auto may_join = [&](const ScheduledStep& scheduled) {
    return is_convolution(scheduled) || may_start_chain(schedule, scheduled);
  };
  if (std::ranges::none_of(steps, may_join)) return;
  const std::vector<int> readers = count_readers(schedule);
  auto kept = steps.begin();
  for (std::span rest(steps); !rest.empty(); ++kept) {
    std::vector<Request> run = leading_run(schedule, rest, readers, backend);
    if (run.empty()) run = leading_chain(schedule, rest, readers, backend);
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
