#include "commands/bench.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "formats/file.h"
#include "formats/trace.h"
#include "input_files.h"
#include "stopwatch.h"

namespace tilewise::cli {
namespace {

/// Each step's time, and then those of its launches.
std::vector<double*> times_in(std::vector<StepReport>& steps) {
  std::vector<double*> times;
  for (StepReport& step : steps) {
    times.push_back(&step.seconds);
    for (LaunchReport& launch : step.launches) times.push_back(&launch.seconds);
  }
  return times;
}

std::vector<StepReport> median_profile(const Model& model, const Inputs& inputs,
                                       std::optional<int> runs) {
  std::vector<StepReport> steps;
  std::vector<std::vector<double>> samples;
  repeat(runs, [&] {
    steps = model.profile(inputs).steps;
    const std::vector<double*> times = times_in(steps);
    samples.resize(times.size());
    for (size_t i = 0; i < times.size(); ++i) samples[i].push_back(*times[i]);
  });
  const std::vector<double*> times = times_in(steps);
  for (size_t i = 0; i < times.size(); ++i) *times[i] = median(samples[i]);
  return steps;
}

/// The sizes in the widest range, but for its largest.
int64_t count_smaller_sizes(const std::vector<NamedShape>& shapes) {
  int64_t widest = 0;
  for (const NamedShape& each : shapes) {
    for (int axis = 0; axis < each.shape.size(); ++axis)
      widest = std::max(widest, each.shape[axis] - each.smallest[axis]);
  }
  return widest;
}

/// All the ranges move together, as the lengths of a text and of its mask do.
std::vector<NamedShape> shapes_at(double fraction, std::vector<NamedShape> shapes) {
  for (NamedShape& each : shapes) {
    for (int axis = 0; axis < each.shape.size(); ++axis) {
      const auto width = static_cast<double>(each.shape[axis] - each.smallest[axis]);
      each.shape[axis] = each.smallest[axis] + std::llround(fraction * width);
    }
  }
  return shapes;
}

/// A step that visits each of `count` places once, and spreads any run of visits evenly over them.
int64_t scattering_step(int64_t count) {
  int64_t step = std::llround(0.618 * static_cast<double>(count));
  while (std::gcd(step, count) != 1) ++step;
  return step;
}

std::optional<SizeSweep> sweep_sizes(const Model& model, const BenchRequest& request,
                                     const Inputs& files) {
  const int64_t count = count_smaller_sizes(request.shapes);
  if (count == 0) return std::nullopt;
  const int64_t step = scattering_step(count);
  std::vector<double> first;
  std::vector<double> second;
  std::vector<double> differences;
  std::optional<Inputs> last;
  int64_t place = 0;
  repeat(request.runs, [&] {
    if (std::ssize(first) == count) return;
    const double fraction = static_cast<double>(place) / static_cast<double>(count);
    const Inputs inputs = random_inputs(model.inputs(), shapes_at(fraction, request.shapes), files);
    if (last) model.run(*last);  // which wins back the caches
    last = inputs;
    for (std::vector<double>* times : {&first, &second})
      times->push_back(latency_of(1, [&] { model.run(inputs); }).median_seconds);
    differences.push_back(first.back() - second.back());
    place = (place + step) % count;
  });
  return SizeSweep{summarize(first), summarize(second), std::max(median(differences), 0.0)};
}

}  // namespace

BenchReport bench(const BenchRequest& request) {
  BenchReport report;
  const Stopwatch loading;
  const Model model = Model::load(path_of(request.model), request.options);
  report.load_seconds = loading.seconds();
  report.device = model.device();

  const Inputs files = read_inputs(model.inputs(), request.inputs, request.preprocessing);
  const Inputs inputs = random_inputs(model.inputs(), request.shapes, files);
  for (const auto& [name, tensor] : inputs) report.inputs[name] = tensor.info();
  const auto run_from_host = [&] { model.run(inputs); };
  report.first_run_seconds = latency_of(1, run_from_host).median_seconds;
  for (const StepReport& step : model.plan(inputs).steps) report.flops += step.flops;

  const Inputs resident = uploaded(model, inputs);
  report.latency = latency_of(request.runs, [&] { model.run_on_device(resident); });
  if (report.device.has_own_memory) {
    report.with_transfers = latency_of(request.runs, run_from_host);
  }
  const double warm_seconds = report.with_transfers.value_or(report.latency).median_seconds;
  report.first_planning_seconds = std::max(report.first_run_seconds - warm_seconds, 0.0);
  report.sweep = sweep_sizes(model, request, files);

  if (request.profile) report.profile = median_profile(model, resident, request.runs);
  if (request.trace) write_trace(path_of(*request.trace), model, resident);
  return report;
}

double gigaflops_per_second(double flops, double seconds) {
  return seconds > 0 ? flops / seconds / 1e9 : 0;
}

}  // namespace tilewise::cli
