#include "runtime/plan/plan.h"

#include "ops/describe.h"
#include "runtime/plan/report.h"

namespace tilewise {
namespace {

/// What a routine holds is out of sight. This is usual.
constexpr int64_t routine_bytes = 768;

template <typename T>
int64_t bytes_in(const std::vector<T>& values) {
  return static_cast<int64_t>(values.capacity() * sizeof(T));
}

int64_t work_of(const Schedule& schedule, const ScheduledStep& scheduled) {
  constexpr double operations_per_element = 16;  // as long as its trip to memory takes
  const auto elements = static_cast<double>(schedule.info(scheduled.output).elements());
  return static_cast<int64_t>(
      std::min(flops_of(schedule, scheduled) + operations_per_element * elements, 1e18));
}

}  // namespace

Plan::Plan(const Schedule& schedule, Locations locations, const Accelerator* accelerator)
    : accelerator_(accelerator),
      carried_(schedule.carried),
      host_arena_bytes_(locations.host_arena.bytes()) {
  outputs_.reserve(schedule.outputs.size());
  for (const TensorId output : schedule.outputs) {
    const TensorInfo& info = schedule.info(output);
    outputs_.push_back(carried_[outputs_.size()].is_in_place ? info : dense(info));
  }

  size_t action_count = 0;
  size_t input_count = 0;
  for (const ScheduledStep& scheduled : schedule.steps) {
    action_count += scheduled.offer != nullptr ? 1 : 0;
    input_count += scheduled.offer != nullptr ? scheduled.inputs.size() : 0;
  }
  actions_.reserve(action_count);
  locations_.reserve(input_count);  // so that the actions can point into it

  int64_t device_scratch_bytes = 0;
  uint32_t last_fault = 0;
  for (uint32_t index = 0; index < schedule.steps.size(); ++index) {
    schedule.prefetch_after(index);
    const ScheduledStep& scheduled = schedule.steps[index];
    if (scheduled.offer == nullptr) continue;
    const bool on_accelerator = schedule[scheduled.output].on_accelerator;
    for (const TensorId input : scheduled.inputs) locations_.push_back(locations.of(input));
    Action& action = actions_.emplace_back(
        Action{.kind = on_accelerator ? Action::Kind::on_accelerator : Action::Kind::on_host,
               .step = index,
               .routine = scheduled.routine,
               .inputs = std::span(locations_).last(scheduled.inputs.size()),
               .output = locations.of(scheduled.output),
               .op = operator_name(schedule, scheduled),
               .name = scheduled.name});
    if (!action.routine) {
      action.kind = on_accelerator ? Action::Kind::upload : Action::Kind::download;
      action.work = bytes_of(schedule.info(scheduled.output));
      continue;
    }
    if (on_accelerator) action.work = work_of(schedule, scheduled);
    if (action.routine->explain_fault) action.fault = ++last_fault;
    int64_t& scratch = on_accelerator ? device_scratch_bytes : host_scratch_bytes_;
    scratch = std::max(scratch, action.routine->workspace_bytes);
  }
  if (last_fault > 0 || schedule.may_overflow) fault_count_ = 1 + last_fault;

  constants_ = std::move(locations.constants);
  if (accelerator_ != nullptr) {
    block_bytes_ = locations.device_arena.block_bytes;
    block_bytes_.insert(block_bytes_.begin(), device_scratch_bytes);
  }
  memory_.arena_bytes = host_arena_bytes_ + locations.device_arena.bytes();
  memory_.live_bytes = locations.host_arena.live_bytes + locations.device_arena.live_bytes;
  memory_.scratch_bytes = host_scratch_bytes_ + device_scratch_bytes;
  bytes_ = static_cast<int64_t>(sizeof(Plan)) + bytes_in(actions_) + bytes_in(locations_) +
           bytes_in(constants_) + bytes_in(outputs_) + std::ssize(actions_) * routine_bytes;
  charge_ = MemoryLimit::charge(bytes_);
}

}  // namespace tilewise
