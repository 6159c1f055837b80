#include "commands/bench.h"

#include <algorithm>

#include "stopwatch.h"

namespace tilewise::cli {
namespace {

/// Calls `action` the given number of times, or else for as long as BenchRequest::runs says.
template <typename Action>
void repeat(std::optional<int> runs, Action action) {
  constexpr double budget_seconds = 2;
  constexpr int fewest = 5;
  constexpr int most = 10'000;
  const Stopwatch elapsed;
  for (int done = 0; done < runs.value_or(most); ++done) {
    if (!runs && done >= fewest && elapsed.seconds() > budget_seconds) break;
    action();
  }
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

double time_run(const Model& model, const Inputs& inputs) {
  const Stopwatch stopwatch;
  model.run(inputs);
  return stopwatch.seconds();
}

std::vector<StepReport> median_profile(const Model& model, const Inputs& inputs,
                                       std::optional<int> runs) {
  std::vector<StepReport> steps;
  std::vector<std::vector<double>> times;
  repeat(runs, [&] {
    steps = model.profile(inputs).steps;
    times.resize(steps.size());
    for (size_t i = 0; i < steps.size(); ++i) times[i].push_back(steps[i].seconds);
  });
  for (size_t i = 0; i < steps.size(); ++i) steps[i].seconds = median(times[i]);
  return steps;
}

}  // namespace

BenchReport bench(const BenchRequest& request) {
  BenchReport report;
  const Stopwatch loading;
  const Model model = Model::load(request.model, request.options);
  report.load_seconds = loading.seconds();
  report.device = model.device();

  const Inputs inputs = random_inputs(model.inputs(), request.shapes);
  for (const auto& [name, tensor] : inputs) report.inputs[name] = tensor.info();
  report.first_run_seconds = time_run(model, inputs);
  for (const StepReport& step : model.plan(inputs).steps) report.flops += step.flops;

  std::vector<double> times;
  repeat(request.runs, [&] { times.push_back(time_run(model, inputs)); });
  report.runs = std::ssize(times);
  report.min_seconds = *std::min_element(times.begin(), times.end());
  report.median_seconds = median(times);
  report.max_seconds = *std::max_element(times.begin(), times.end());

  if (request.profile) report.profile = median_profile(model, inputs, request.runs);
  return report;
}

double gigaflops_per_second(double flops, double seconds) {
  return seconds > 0 ? flops / seconds / 1e9 : 0;
}

}  // namespace tilewise::cli
