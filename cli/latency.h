// Timing whole runs of a model.
#pragma once

#include <tilewise/model.h>

#include <functional>
#include <optional>
#include <vector>

namespace tilewise::cli {

struct Latency {
  int64_t runs = 0;
  double min_seconds = 0;
  double median_seconds = 0;
  double max_seconds = 0;
};

double median(std::vector<double> values);

/// Of at least one time.
Latency summarize(const std::vector<double>& times);

/// Calls `action` the given number of times, or else for two seconds and at least five times.
void repeat(std::optional<int> runs, const std::function<void()>& action);

/// Times `action`, as often as repeat() calls it.
Latency latency_of(std::optional<int> runs, const std::function<void()>& action);

/// The inputs in the memory of the model's device.
Inputs uploaded(const Model& model, Inputs inputs);

}  // namespace tilewise::cli
