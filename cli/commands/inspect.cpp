#include "commands/inspect.h"

#include "formats/file.h"

namespace tilewise::cli {

InspectReport inspect(const InspectRequest& request) {
  const Model model = Model::load(path_of(request.model), request.options);
  InspectReport report{
      .device = model.device(),
      .inputs = model.inputs(),
      .outputs = model.outputs(),
  };
  try {
    report.plan = model.plan(random_inputs(model.inputs(), request.shapes));
  } catch (const MissingShape& missing) {
    // Not a failure: this command is how a user learns which shapes to give.
    report.why_no_plan = missing.what();
  }
  return report;
}

}  // namespace tilewise::cli
