#include <algorithm>
#include <unordered_map>

#include "core/element.h"
#include "core/fail.h"
#include "ops/describe.h"
#include "runtime/plan/schedule.h"

namespace tilewise {
namespace {

bool is_same_tensor(const ScheduledTensor& a, const ScheduledTensor& b) {
  return a.info == b.info && a.memory.address == b.memory.address &&
         a.memory.place.buffer == b.memory.place.buffer &&
         a.memory.place.offset == b.memory.place.offset;
}

bool can_reuse(const Schedule& previous, const ScheduledStep& old, const Schedule& schedule,
               const ScheduledStep& fresh) {
  const auto is_same = [&](TensorId before, TensorId now) {
    return is_same_tensor(previous[before], schedule[now]);
  };
  return old.routine && old.step == fresh.step && old.revision == fresh.revision &&
         is_same(old.output, fresh.output) &&
         std::ranges::equal(old.inputs, fresh.inputs, is_same) && old.joined.empty() &&
         fresh.joined.empty() && old.in_place == fresh.in_place &&
         old.offer->on_accelerator == fresh.offer->on_accelerator &&
         old.offer->algorithm == fresh.offer->algorithm &&
         old.offer->variant == fresh.offer->variant;
}

/// For two steps that have the same offer.
bool can_share(const Schedule& schedule, const ScheduledStep& a, const ScheduledStep& b) {
  for (size_t i = 0; i < a.inputs.size(); ++i) {
    const ScheduledTensor& first = schedule[a.inputs[i]];
    const ScheduledTensor& second = schedule[b.inputs[i]];
    const bool is_known = a.offer->input(i) == Layout::packed() || !is_float(first.info.type);
    if (is_known ? !is_same_tensor(first, second) : first.info != second.info) return false;
  }
  return schedule.info(a.output) == schedule.info(b.output) && a.in_place == b.in_place;
}

}  // namespace

void configure_routines(Schedule& schedule, const Schedule& previous, WeightCache& cache) {
  constexpr size_t most_examples = 4;
  std::unordered_map<const Offer*, SmallVector<const ScheduledStep*, most_examples>> configured;
  for (size_t index = 0; index < schedule.steps.size(); ++index) {
    schedule.prefetch_after(index);
    previous.prefetch_after(index);
    ScheduledStep& scheduled = schedule.steps[index];
    if (scheduled.offer == nullptr || scheduled.is_transfer()) continue;
    if (index < previous.steps.size() &&
        can_reuse(previous, previous.steps[index], schedule, scheduled)) {
      scheduled.routine = previous.steps[index].routine;
      continue;
    }
    auto& examples = configured[scheduled.offer];
    const auto* like = std::ranges::find_if(examples, [&](const ScheduledStep* other) {
      return can_share(schedule, scheduled, *other);
    });
    if (like != examples.end()) {
      scheduled.routine = (*like)->routine;
      continue;
    }
    if (examples.size() < most_examples) examples.push_back(&scheduled);
    scheduled.routine = std::make_shared<const Routine>(with_context(
        [&] { return label_of(name_of(scheduled.op()), scheduled.name); },
        [&] { return scheduled.offer->configure(schedule.request_of(scheduled), cache); }));
  }
}

}  // namespace tilewise
