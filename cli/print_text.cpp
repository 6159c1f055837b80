#include <fmt/format.h>
#include <tilewise/version.h>

#include <map>

#include "placement.h"
#include "print.h"
#include "table.h"

namespace tilewise::cli {
namespace {

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (!text.empty()) text += separator;
    text += part;
  }
  return text;
}

std::string milliseconds(double seconds) { return fmt::format("{:.2f} ms", seconds * 1e3); }

std::string mebibytes(int64_t bytes) {
  return fmt::format("{:.2f} MiB", static_cast<double>(bytes) / (1 << 20));
}

/// As "1 step" or "2 steps".
std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string describe(const Latency& latency) {
  return fmt::format("{} (median of {}, from {} to {})", milliseconds(latency.median_seconds),
                     counted(latency.runs, "run"), milliseconds(latency.min_seconds),
                     milliseconds(latency.max_seconds));
}

std::string describe(const DeviceInfo& device) {
  if (device.has_own_memory) return fmt::format("{}: {}", device.name, device.description);
  return fmt::format("{}: {}, {}, {}", device.name, device.description, device.variant,
                     counted(device.threads, "thread"));
}

std::vector<Row> heading(const DeviceInfo& device,
                         const std::map<std::string, TensorInfo>& inputs) {
  std::vector<Row> rows{{"Device", describe(device)}};
  for (const auto& [name, info] : inputs) rows.push_back({"Input", name + " " + to_string(info)});
  return rows;
}

/// As "copy/256", or "reference on the CPU".
std::string method(const StepReport& step, const DeviceInfo& device) {
  if (falls_back(step, device)) return step.algorithm + " on the CPU";
  return step.variant.empty() ? step.algorithm : step.algorithm + "/" + step.variant;
}

/// As "Conv2d+BatchNorm+Relu".
std::string operators(const StepReport& step) {
  return step.fused.empty() ? step.op : step.op + "+" + join(step.fused, "+");
}

std::string output_shapes(const StepReport& step) {
  std::vector<std::string> shapes;
  shapes.reserve(step.outputs.size());
  for (const TensorInfo& output : step.outputs) shapes.push_back(to_string(output.shape));
  return join(shapes, " ");
}

struct Cost {
  double seconds = 0;
  double flops = 0;

  void add(const StepReport& step) {
    seconds += step.seconds;
    flops += step.flops;
  }
};

std::string share(Cost part, Cost total) {
  return fmt::format("{:.1f}%", total.seconds > 0 ? part.seconds / total.seconds * 100 : 0);
}

/// A row of a profile: the cost as time, share of the total and rate, and then what it is for.
Row profile_row(Cost cost, Cost total, const Row& subject) {
  const double rate = gigaflops_per_second(cost.flops, cost.seconds);
  Row row{fmt::format("{:.3f}", cost.seconds * 1e3), share(cost, total),
          rate > 0 ? fmt::format("{:.1f}", rate) : ""};
  row.insert(row.end(), subject.begin(), subject.end());
  return row;
}

/// As "winograd_input 0.012, gemm 0.104", in milliseconds.
std::string launch_times(const StepReport& step) {
  std::vector<std::string> parts;
  parts.reserve(step.launches.size());
  for (const LaunchReport& launch : step.launches) {
    parts.push_back(fmt::format("{} {:.3f}", launch.kernel, launch.seconds * 1e3));
  }
  return join(parts, ", ");
}

void print_kernels(const std::vector<StepReport>& steps, Cost total) {
  struct Use {
    Cost cost;
    int launches = 0;
  };
  std::map<std::string, Use> uses;
  for (const StepReport& step : steps) {
    for (const LaunchReport& launch : step.launches) {
      uses[launch.kernel].cost.seconds += launch.seconds;
      ++uses[launch.kernel].launches;
    }
  }
  if (uses.empty()) return;

  std::vector<Row> rows{{"ms", "Share", "Launches", "Kernel"}};
  for (const auto& [kernel, use] : uses) {
    rows.push_back({fmt::format("{:.3f}", use.cost.seconds * 1e3), share(use.cost, total),
                    std::to_string(use.launches), kernel});
  }
  fmt::print("\n");
  print_table(">>><", rows);
}

void print_profile(const std::vector<StepReport>& steps, const DeviceInfo& device) {
  Cost total;
  std::map<Row, Cost> by_algorithm;
  for (const StepReport& step : steps) {
    total.add(step);
    by_algorithm[{step.op, step.algorithm}].add(step);
  }

  std::vector<Row> layers{{"ms", "Share", "GFLOP/s", "Operator", "Algorithm", "Output", "Name"}};
  if (device.has_own_memory) layers.front().emplace_back("Kernels (ms)");
  for (const StepReport& step : steps) {
    const Row subject{operators(step), method(step, device), output_shapes(step), step.name,
                      launch_times(step)};
    layers.push_back(profile_row({step.seconds, step.flops}, total, subject));
  }
  print_table(">>><<<<<", layers);

  std::vector<Row> summary{{"ms", "Share", "GFLOP/s", "Operator", "Algorithm"}};
  for (const auto& [subject, cost] : by_algorithm) {
    summary.push_back(profile_row(cost, total, subject));
  }
  summary.push_back(profile_row(total, total, {"all"}));
  fmt::print("\n");
  print_table(">>><<", summary);
  print_kernels(steps, total);
}

void print_fallbacks(const std::vector<StepReport>& steps, const DeviceInfo& device) {
  int64_t on_cpu = 0;
  int64_t transfers = 0;
  for (const StepReport& step : steps) {
    on_cpu += falls_back(step, device) ? 1 : 0;
    transfers += is_transfer(step) ? 1 : 0;
  }
  if (on_cpu == 0) return;
  fmt::print("\nThe CPU runs {} in the place of {}, with {} in each run.\n",
             counted(on_cpu, "step"), device.name, counted(transfers, "transfer"));
}

void print_plan(const PlanReport& plan, const DeviceInfo& device) {
  std::vector<Row> steps{{"Operator", "Algorithm", "Output", "Name"}};
  for (const StepReport& step : plan.steps) {
    steps.push_back({operators(step), method(step, device), output_shapes(step), step.name});
    if (!step.writes_into.empty()) steps.back().push_back("writes into " + step.writes_into);
  }
  print_table("<<<<<", steps);
  print_fallbacks(plan.steps, device);

  const std::string live = fmt::format("({} alive at once)", mebibytes(plan.live_bytes));
  const std::vector<Row> memory{
      {"Packed weights", mebibytes(plan.packed_bytes)},
      {"Intermediate tensors", mebibytes(plan.arena_bytes), live},
      {"Scratch", mebibytes(plan.scratch_bytes)},
  };
  fmt::print("\n");
  print_table("<><", memory);
}

}  // namespace

void print_text(const std::vector<WrittenOutput>& outputs) {
  std::vector<Row> rows;
  rows.reserve(outputs.size());
  for (const WrittenOutput& output : outputs) {
    rows.push_back({output.name, to_string(output.info), output.file});
  }
  print_table("<<<", rows);
}

void print_text(const BenchReport& report) {
  if (report.profile) {
    print_profile(*report.profile, report.device);
    fmt::print("\n");
  }
  std::vector<Row> rows = heading(report.device, report.inputs);
  rows.push_back({"Load", milliseconds(report.load_seconds)});
  rows.push_back({"First run", fmt::format("{}, of which planning and packing {}",
                                           milliseconds(report.first_run_seconds),
                                           milliseconds(report.first_planning_seconds))});
  rows.push_back({"Latency", describe(report.latency)});
  if (report.with_transfers) {
    rows.back().back() += ", inputs and outputs on the device";
    rows.push_back({"With transfers", describe(*report.with_transfers)});
  }
  if (report.flops > 0) {
    const double rate = gigaflops_per_second(report.flops, report.latency.median_seconds);
    rows.push_back({"Rate", fmt::format("{:.1f} GFLOP/s", rate)});
  }
  if (const std::optional<SizeSweep>& sweep = report.sweep) {
    rows.push_back({"At a new size", describe(sweep->new_size)});
    rows.push_back({"At that size again", describe(sweep->repeated)});
    rows.push_back({"Planning a size", milliseconds(sweep->planning_seconds)});
  }
  print_table("<<", rows);
}

void print_text(const InspectReport& report) {
  std::vector<Row> rows{{"Device", describe(report.device)}};
  for (const Port& port : report.inputs) {
    rows.push_back({"Input", port.name + " " + to_string(port)});
  }
  for (const Port& port : report.outputs) {
    rows.push_back({"Output", port.name + " " + to_string(port)});
  }
  print_table("<<", rows);
  fmt::print("\n");
  if (report.plan) {
    print_plan(*report.plan, report.device);
  } else {
    fmt::print("No plan, because {}\n", printable(report.why_no_plan));
  }
}

void print_text(const TuneReport& report) {
  std::vector<Row> rows = heading(report.device, report.inputs);
  rows.push_back({"Tuned", fmt::format("{} in {:.1f} s", counted(report.steps, "step"),
                                       report.search_seconds)});
  rows.push_back({"Before", describe(report.before)});
  rows.push_back({"After", describe(report.after)});
  print_table("<<", rows);
}

void print_text(const DevicesReport& report) {
  std::vector<Row> rows{{"Name", "Hardware", "Threads", "In use", "Variants"}};
  for (const DeviceInfo& device : report.devices) {
    rows.push_back({device.name, device.description, std::to_string(device.threads), device.variant,
                    join(device.variants, " ")});
  }
  print_table("<<><<", rows);
  if (!report.why_no_opencl.empty()) fmt::print("\n{}\n", printable(report.why_no_opencl));
  for (const DeviceCheck& check : report.checks) {
    fmt::print("\nTilewise {} on {}: {}\n", version(), check.device.name,
               printable(check.device.driver));
    std::vector<Row> results{{"Family", "Algorithm", "Result"}};
    for (const AlgorithmCheck& each : check.algorithms) {
      results.push_back({each.family, each.algorithm, each.fault.empty() ? "ok" : each.fault});
    }
    print_table("<<<", results);
    fmt::print(
        "{}\n",
        check.has_passed()
            ? "All agree with the reference."
            : "Do not trust this device. Please report all of the above, and try a newer driver.");
  }
}

void print_text(const std::vector<Classification>& results) {
  for (const Classification& result : results) {
    fmt::print("{} ({})\n", printable(result.image), milliseconds(result.seconds));
    for (const Prediction& prediction : result.predictions) {
      fmt::print("{:7.2f}%  {}\n", prediction.probability * 100, printable(prediction.label));
    }
  }
}

}  // namespace tilewise::cli
