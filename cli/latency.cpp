#include "latency.h"

#include <algorithm>

#include "stopwatch.h"

namespace tilewise::cli {

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

Latency summarize(const std::vector<double>& times) {
  const auto [least, most] = std::minmax_element(times.begin(), times.end());
  return {std::ssize(times), *least, median(times), *most};
}

void repeat(std::optional<int> runs, const std::function<void()>& action) {
  constexpr double budget_seconds = 2;
  constexpr int fewest = 5;
  constexpr int most = 10'000;
  const Stopwatch elapsed;
  for (int done = 0; done < runs.value_or(most); ++done) {
    if (!runs && done >= fewest && elapsed.seconds() > budget_seconds) break;
    action();
  }
}

Latency latency_of(std::optional<int> runs, const std::function<void()>& action) {
  std::vector<double> times;
  repeat(runs, [&] {
    const Stopwatch stopwatch;
    action();
    times.push_back(stopwatch.seconds());
  });
  return summarize(times);
}

Inputs uploaded(const Model& model, Inputs inputs) {
  if (!model.device().has_own_memory) return inputs;
  const Device device = Device::open(Options{.device = model.device().name, .threads = 1});
  for (auto& [name, tensor] : inputs) tensor = device.upload(tensor);
  return inputs;
}

}  // namespace tilewise::cli
