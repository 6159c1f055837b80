#pragma once

#include <tilewise/model.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "random_inputs.h"

namespace tilewise::cli {

struct BenchRequest {
  std::string model;
  Options options;
  std::vector<NamedShape> shapes;
  /// By default, as many as fit in two seconds, and at least five.
  std::optional<int> runs;
  bool profile = false;
};

struct BenchReport {
  DeviceInfo device;
  std::map<std::string, TensorInfo> inputs;
  double load_seconds = 0;
  double first_run_seconds = 0;  ///< which includes planning, where shapes are dynamic
  int64_t runs = 0;
  double min_seconds = 0;
  double median_seconds = 0;
  double max_seconds = 0;
  double flops = 0;
  /// With the median time of each step, if a profile was asked for.
  std::optional<std::vector<StepReport>> profile;
};

/// Times a model on random inputs.
BenchReport bench(const BenchRequest& request);

/// 0 for what took no time.
double gigaflops_per_second(double flops, double seconds);

}  // namespace tilewise::cli
