#pragma once

#include <tilewise/model.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "latency.h"
#include "preprocess.h"
#include "random_inputs.h"

namespace tilewise::cli {

struct BenchRequest {
  std::string model;
  Options options;
  /// As in RunRequest, but any input may be left out.
  std::vector<std::string> inputs;
  Preprocessing preprocessing;
  std::vector<NamedShape> shapes;
  /// By default, as many as fit in two seconds, and at least five.
  std::optional<int> runs;
  bool profile = false;
  /// The file for a Chrome trace of one run.
  std::optional<std::string> trace;
};

/// Runs from the host's memory at sizes from a range, each of which the model has never seen.
struct SizeSweep {
  Latency new_size;
  Latency repeated;             ///< of a second run at each size
  double planning_seconds = 0;  ///< the median of the differences
};

/// All but the sweep are for the largest sizes.
struct BenchReport {
  DeviceInfo device;
  std::map<std::string, TensorInfo> inputs;
  double load_seconds = 0;
  double first_run_seconds = 0;  ///< which includes planning, where shapes are dynamic
  Latency latency;               ///< with inputs and outputs in the device's memory
  /// From the host's memory and back, if the device has its own.
  std::optional<Latency> with_transfers;
  /// What the first run took beyond a warm one: planning, and packing weights.
  double first_planning_seconds = 0;
  std::optional<SizeSweep> sweep;
  double flops = 0;
  /// With the median time of each step and launch, if a profile was asked for.
  std::optional<std::vector<StepReport>> profile;
};

BenchReport bench(const BenchRequest& request);

/// 0 for what took no time.
double gigaflops_per_second(double flops, double seconds);

}  // namespace tilewise::cli
