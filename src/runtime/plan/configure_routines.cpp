#include <algorithm>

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
         old.offer.value().on_accelerator == fresh.offer.value().on_accelerator &&
         old.offer.value().algorithm == fresh.offer.value().algorithm &&
         old.offer.value().variant == fresh.offer.value().variant;
}

}  // namespace

void configure_routines(Schedule& schedule, const Schedule& previous, WeightCache& cache) {
  for (size_t index = 0; index < schedule.steps.size(); ++index) {
    schedule.prefetch_after(index);
    previous.prefetch_after(index);
    ScheduledStep& scheduled = schedule.steps[index];
    if (!scheduled.offer || scheduled.is_transfer()) continue;
    if (index < previous.steps.size() &&
        can_reuse(previous, previous.steps[index], schedule, scheduled)) {
      scheduled.routine = previous.steps[index].routine;
      continue;
    }
    scheduled.routine = std::make_shared<const Routine>(with_context(
        [&] { return label_of(name_of(scheduled.op()), scheduled.name); },
        [&] { return scheduled.offer->configure(schedule.request_of(scheduled), cache); }));
  }
}

}  // namespace tilewise
