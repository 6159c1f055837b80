#include "runtime/plan/plan.h"

#include "core/arithmetic.h"
#include "core/fail.h"
#include "core/memory_limit.h"
#include "core/strides.h"
#include "ops/describe.h"
#include "ops/movement.h"

namespace tilewise {
namespace {

StepReport report_on(const Schedule& schedule, const ScheduledStep& scheduled,
                     const std::map<TensorId, const Step*>& producers) {
  const Step& step = scheduled.step;
  StepReport report;
  report.name = step.name;
  report.op = name_of(step.op);
  if (scheduled.is_transfer()) {
    report.op = schedule.storage(step.output).on_accelerator ? "Upload" : "Download";
  }
  const char* idle = scheduled.in_place.empty() ? "view" : "in_place";
  report.algorithm = scheduled.offer ? scheduled.offer->algorithm : idle;
  if (scheduled.offer) report.variant = scheduled.offer->variant;
  report.fused = step.fused;
  if (const TensorId whole = is_view(step.op) ? absent : schedule.container_of(step.output);
      whole != absent) {
    const Step& maker = *producers.at(whole);
    report.writes_into = maker.name.empty() ? name_of(maker.op) : maker.name;
  }
  for (const TensorId input : step.inputs) report.inputs.push_back(schedule.info(input));
  report.outputs = {schedule.info(step.output)};
  report.flops =
      scheduled.flops ? *scheduled.flops : flops_of(step.op, report.inputs, report.outputs[0]);
  return report;
}

}  // namespace

Plan::Plan(const Schedule& schedule, const Backend& backend, WeightCache& cache)
    : accelerator_(backend.accelerator()), may_overflow_(schedule.program.may_overflow) {
  Locations locations(schedule, accelerator_ != nullptr ? accelerator_->largest_allocation() : 0);
  host_arena_bytes_ = locations.host_arena.bytes();
  int64_t tensor_bytes = host_arena_bytes_;
  for (const TensorId output : schedule.program.outputs) {
    outputs_.push_back(dense(schedule.info(output)));
    if (accelerator_ == nullptr)
      tensor_bytes = checked_add(tensor_bytes, bytes_of(outputs_.back()));
  }
  MemoryLimit::expect_room(tensor_bytes);  // before the time that packing takes

  const std::string device_name = backend.info().name;
  const std::string host_name = backend.host().info().name;
  int64_t device_scratch_bytes = 0;

  std::map<TensorId, const Step*> producers;
  for (const ScheduledStep& scheduled : schedule.steps)
    producers[scheduled.step.output] = &scheduled.step;
  for (const ScheduledStep& scheduled : schedule.steps) {
    const bool on_accelerator = schedule.storage(scheduled.step.output).on_accelerator;
    StepReport& report = report_.steps.emplace_back(report_on(schedule, scheduled, producers));
    report.device = on_accelerator || scheduled.is_transfer() ? device_name : host_name;
    if (!scheduled.offer) continue;

    Action& action = actions_.emplace_back();
    for (const TensorId input : scheduled.step.inputs) action.inputs.push_back(locations.of(input));
    action.output = locations.of(scheduled.step.output);
    action.step = report_.steps.size() - 1;
    if (scheduled.is_transfer()) {
      action.kind = on_accelerator ? Action::Kind::upload : Action::Kind::download;
      continue;
    }
    action.kind = on_accelerator ? Action::Kind::on_accelerator : Action::Kind::on_host;
    action.routine = with_context(
        [&] { return label_of(report.op, report.name); },
        [&] { return scheduled.offer->configure(schedule.request_of(scheduled), cache); });
    for (const std::string& kernel : action.routine.kernels) report.launches.push_back({kernel});
    int64_t& scratch = on_accelerator ? device_scratch_bytes : host_scratch_bytes_;
    scratch = std::max(scratch, action.routine.workspace_bytes);
    report_.packed_bytes += action.routine.packed_bytes;
  }

  MemoryLimit::expect_room(checked_add(tensor_bytes, host_scratch_bytes_));
  constants_ = std::move(locations.constants);
  if (accelerator_ != nullptr) {
    block_bytes_ = locations.device_arena.block_bytes;
    block_bytes_.insert(block_bytes_.begin(), device_scratch_bytes);
  }
  report_.arena_bytes = host_arena_bytes_ + locations.device_arena.bytes();
  report_.live_bytes = locations.host_arena.live_bytes + locations.device_arena.live_bytes;
  report_.scratch_bytes = host_scratch_bytes_ + device_scratch_bytes;
}

}  // namespace tilewise
