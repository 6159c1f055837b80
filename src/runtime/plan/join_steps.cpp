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

bool is_product(const Operator& op) { return is_kind_of<Conv2d>(op) || is_any<MatMul>(op); }

/// Whether step `i` may follow those before it: a convolution of floats, or the plain product that
/// ends a squeeze-and-excite block. On an accelerator, an Add may also follow a quantised
/// convolution, and a pooling one of floats. That pooling ends the run.
bool may_follow(std::span<const ScheduledStep> steps, size_t i) {
  if (is_any<Quantized<Conv2d>>(steps[0].op())) {
    const auto* sum = std::get_if<Quantized<Binary>>(&steps[i].op());
    return i == 1 && steps[0].offer->on_accelerator && sum != nullptr &&
           sum->op.function == Binary::Function::add;
  }
  if (is_any<Pool2d>(steps[i].op()))
    return i == 1 && steps[0].offer->on_accelerator && is_any<Conv2d>(steps[0].op());
  if (i > 1 && is_any<Pool2d>(steps[i - 1].op())) return false;
  if (i < most_steps) return is_any<Conv2d>(steps[i].op());
  return i == most_steps && std::holds_alternative<Reduce>(steps[0].op()) &&
         steps[i].op() == Operator(Binary{Binary::Function::multiply}) &&
         steps[i].step->fusion.empty();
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
    const bool commutes = is_kind_of<Binary>(steps[i].op()) && steps[i].inputs[1] == handed_on;
    if ((steps[i].inputs[0] != handed_on && !commutes) || readers[handed_on] != 1) break;
    if (i == 1) run.push_back(schedule.request_of(steps[0]));
    Request& request = run.emplace_back(schedule.request_of(steps[i]));
    if (commutes) std::swap(request.inputs[0], request.inputs[1]);
  }
  return run;
}

/// The leading_run() of two convolutions, followed by that of a squeeze-and-excite block which
/// alone reads their result, on an accelerator. Otherwise none.
std::vector<Request> with_gating(const std::vector<Request>& run, const Schedule& schedule,
                                 std::span<const ScheduledStep> steps,
                                 const std::vector<int>& readers, const Backend& backend) {
  constexpr size_t convolutions = 2;
  constexpr size_t all = convolutions + most_steps + 1;
  if (!backend.accelerator() || run.size() != convolutions || steps.size() < all ||
      !is_any<Conv2d>(run[0].op)) {
    return {};
  }
  const TensorId image = steps[convolutions - 1].output;
  if (!is_any<Conv2d>(run[1].op) || readers[image] != 2 ||
      std::ranges::count(steps[convolutions].inputs, image) != 1 ||
      std::ranges::count(steps[all - 1].inputs, image) != 1) {
    return {};
  }
  std::vector<Request> whole = leading_run(schedule, steps.subspan(convolutions), readers, backend);
  if (convolutions + whole.size() != all) return {};
  whole.insert(whole.begin(), run.begin(), run.end());
  return whole;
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

bool is_norm_on_accelerator(const ScheduledStep& scheduled) {
  return is_any<LayerNorm>(scheduled.op()) && scheduled.offer != nullptr &&
         scheduled.offer->on_accelerator;
}

/// As leading_run(), for such a step and a MatMul. The views between them have no requests.
std::vector<Request> leading_norm(const Schedule& schedule, std::span<const ScheduledStep> steps,
                                  const std::vector<int>& readers, const Backend& backend) {
  if (!is_norm_on_accelerator(steps[0])) return {};
  for (size_t i = 1; i < steps.size(); ++i) {
    const ScheduledStep& next = steps[i];
    const TensorId handed_on = steps[i - 1].output;
    if (next.inputs.empty() || next.inputs[0] != handed_on || readers[handed_on] != 1) break;
    if (is_any<MatMul>(next.op()) && has_fast_kernel(next, backend)) {
      std::vector<Request> pair{schedule.request_of(steps[0])};
      pair.push_back(schedule.request_of(next));
      return pair;
    }
    if (next.offer != nullptr || !is_any<Reshape, Transpose>(next.op())) break;
  }
  return {};
}

/// The first steps, which have so many requests. Views have none.
std::span<ScheduledStep> steps_of(std::span<ScheduledStep> steps, size_t requests) {
  size_t count = 0;
  while (requests > 0) requests -= steps[count++].offer != nullptr ? 1 : 0;
  return steps.first(count);
}

/// It goes by the name of its first convolution or MatMul, or else of its first step.
ScheduledStep joined(std::span<const ScheduledStep> steps, std::span<const Request> requests,
                     const Offer& offer) {
  const auto product = std::ranges::find_if(steps, is_product, &ScheduledStep::op);
  const ScheduledStep& main = product != steps.end() ? *product : steps[0];
  ScheduledStep whole{main.step, {}, steps.back().output, &offer};
  const auto is_handed_on = [&](TensorId input) {
    return std::ranges::count(steps, input, &ScheduledStep::output) > 0;
  };
  for (const ScheduledStep& part : steps) {
    std::ranges::remove_copy_if(part.inputs, std::back_inserter(whole.inputs), is_handed_on);
    whole.joined.push_back(part.step);
  }
  for (const Request& part : requests) {
    if (!is_product(part.op)) continue;
    whole.joined_flops +=
        flops_of(part.op, std::array{part.input(0), part.input(1)}, part.output());
  }
  return whole;
}

}  // namespace

void join_steps(Schedule& schedule, const Backend& backend) {
  std::vector<ScheduledStep>& steps = schedule.steps;
  const auto may_join = [&](const ScheduledStep& scheduled) {
    return is_convolution(scheduled) || is_norm_on_accelerator(scheduled) ||
           may_start_chain(schedule, scheduled);
  };
  if (std::ranges::none_of(steps, may_join)) return;
  const std::vector<int> readers = count_readers(schedule);
  auto kept = steps.begin();
  for (std::span rest(steps); !rest.empty(); ++kept) {
    std::vector<Request> run = leading_norm(schedule, rest, readers, backend);
    if (run.empty()) run = leading_run(schedule, rest, readers, backend);
    if (run.empty()) run = leading_chain(schedule, rest, readers, backend);
    std::span taken = rest.first(1);
    const auto try_joining = [&](std::span<const Request> requests) {
      std::optional<Offer> offer = requests.empty() ? std::nullopt : backend.joint_offer(requests);
      if (!offer || offer->cost >= 0) return false;
      taken = steps_of(rest, requests.size());
      *kept = joined(taken, requests, schedule.keep(std::move(*offer)));
      return true;
    };
    if (!try_joining(with_gating(run, schedule, rest, readers, backend))) {
      while (run.size() > 1 && !try_joining(run)) run.pop_back();
    }
    if (taken.size() == 1 && &*kept != rest.data()) *kept = std::move(rest[0]);
    rest = rest.subspan(taken.size());
  }
  steps.erase(kept, steps.end());
}

}  // namespace tilewise
