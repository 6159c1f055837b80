// Describing a schedule to the user. Reports are made on demand, and a plan keeps none.
#pragma once

#include <tilewise/model.h>

#include "runtime/plan/schedule.h"

namespace tilewise {

/// As StepReport::op.
std::string_view operator_name(const Schedule& schedule, const ScheduledStep& scheduled);
/// As StepReport::flops.
double flops_of(const Schedule& schedule, const ScheduledStep& scheduled);

/// One for each step. The schedule must have its routines.
std::vector<StepReport> report_steps(const Schedule& schedule, const Backend& backend);

}  // namespace tilewise
