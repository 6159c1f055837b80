#pragma once

#include <tilewise/model.h>

#include <optional>
#include <string>
#include <vector>

#include "random_inputs.h"

namespace tilewise::cli {

struct InspectRequest {
  std::string model;
  Options options;
  std::vector<NamedShape> shapes;
};

struct InspectReport {
  DeviceInfo device{};
  std::vector<Port> inputs{};
  std::vector<Port> outputs{};
  std::optional<PlanReport> plan{};
  std::string why_no_plan{};
};

/// Describes a model, and its plan if the shapes of its inputs are known.
InspectReport inspect(const InspectRequest& request);

}  // namespace tilewise::cli
