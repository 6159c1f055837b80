#include "runtime/plan/report.h"

#include "ops/describe.h"
#include "ops/traits.h"

namespace tilewise {
namespace {

std::vector<std::string> fused_into(const ScheduledStep& scheduled) {
  std::vector<std::string> names;
  for (const Step* part :
       scheduled.joined.empty() ? std::vector{scheduled.step} : scheduled.joined) {
    if (part != scheduled.step) names.emplace_back(name_of(part->op));
    names.insert(names.end(), part->fused.begin(), part->fused.end());
  }
  return names;
}

/// All but the device, and what it writes into.
StepReport report_on(const Schedule& schedule, const ScheduledStep& scheduled) {
  StepReport report;
  report.name = scheduled.name;
  report.op = operator_name(schedule, scheduled);
  const char* idle = scheduled.in_place.empty() ? "view" : "in_place";
  report.algorithm = scheduled.offer != nullptr ? scheduled.offer->algorithm : idle;
  if (scheduled.offer != nullptr) report.variant = scheduled.offer->variant;
  report.fused = fused_into(scheduled);
  for (const TensorId input : scheduled.inputs) report.inputs.push_back(schedule.info(input));
  report.outputs = {schedule.info(scheduled.output)};
  report.flops = flops_of(schedule, scheduled);
  if (!scheduled.routine) return report;
  for (const std::string_view kernel : scheduled.routine->kernels)
    report.launches.push_back({std::string(kernel)});
  return report;
}

}  // namespace

std::string_view operator_name(const Schedule& schedule, const ScheduledStep& scheduled) {
  if (scheduled.routine || scheduled.offer == nullptr) return name_of(scheduled.op());
  return schedule[scheduled.output].on_accelerator ? "Upload" : "Download";
}

double flops_of(const Schedule& schedule, const ScheduledStep& scheduled) {
  if (!scheduled.joined.empty()) return scheduled.joined_flops;
  if (scheduled.inputs.size() < 2) return 0;
  const std::array factors{schedule.info(scheduled.inputs[0]), schedule.info(scheduled.inputs[1])};
  return flops_of(scheduled.op(), factors, schedule.info(scheduled.output));
}

std::vector<StepReport> report_steps(const Schedule& schedule, const Backend& backend) {
  std::vector<const ScheduledStep*> producers(schedule.tensor_count());
  for (const ScheduledStep& scheduled : schedule.steps) producers[scheduled.output] = &scheduled;
  const std::string device_name = backend.info().name;
  const std::string host_name = backend.host().info().name;

  std::vector<StepReport> reports;
  for (const ScheduledStep& scheduled : schedule.steps) {
    StepReport& report = reports.emplace_back(report_on(schedule, scheduled));
    const bool on_device = schedule[scheduled.output].on_accelerator || scheduled.is_transfer();
    report.device = on_device ? device_name : host_name;
    const TensorId whole =
        is_view(scheduled.op()) ? absent : schedule.container_of(scheduled.output);
    if (whole == absent) continue;
    const ScheduledStep& maker = *producers[whole];
    report.writes_into = maker.name.empty() ? name_of(maker.op()) : maker.name;
  }
  return reports;
}

}  // namespace tilewise
