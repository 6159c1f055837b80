#include "commands/tune.h"

#include "formats/file.h"
#include "progress_bar.h"
#include "stopwatch.h"

namespace tilewise::cli {
namespace {

Latency warm_latency(const Model& model, const Inputs& inputs, std::optional<int> runs) {
  const auto run_once = [&] { model.run_on_device(inputs); };
  run_once();
  return latency_of(runs, run_once);
}

}  // namespace

TuneReport tune(const TuneRequest& request) {
  TuneReport report;
  const Model model = Model::load(path_of(request.model), request.options);
  report.device = model.device();

  const Inputs inputs = uploaded(model, random_inputs(model.inputs(), request.shapes));
  for (const auto& [name, tensor] : inputs) report.inputs[name] = tensor.info();
  report.before = warm_latency(model, inputs, request.runs);

  const Stopwatch searching;
  ProgressBar bar("Tuning");
  model.tune(inputs, [&](int64_t done, int64_t total) {
    report.steps = total;
    bar.show(done, total);
  });
  report.search_seconds = searching.seconds();

  report.after = warm_latency(model, inputs, request.runs);
  return report;
}

}  // namespace tilewise::cli
