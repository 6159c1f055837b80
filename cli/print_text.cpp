#include <fmt/format.h>

#include <map>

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

std::string describe(const DeviceInfo& device) {
  return fmt::format("{}: {}, {}, {} thread{}", device.name, device.description, device.variant,
                     device.threads, device.threads == 1 ? "" : "s");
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

/// A row of a profile: the cost as time, share of the total and rate, and then what it is for.
Row profile_row(Cost cost, Cost total, const Row& subject) {
  const double share = total.seconds > 0 ? cost.seconds / total.seconds : 0;
  const double rate = gigaflops_per_second(cost.flops, cost.seconds);
  Row row{fmt::format("{:.3f}", cost.seconds * 1e3), fmt::format("{:.1f}%", share * 100),
          rate > 0 ? fmt::format("{:.1f}", rate) : ""};
  row.insert(row.end(), subject.begin(), subject.end());
  return row;
}

void print_profile(const std::vector<StepReport>& steps) {
  Cost total;
  std::map<Row, Cost> by_algorithm;
  for (const StepReport& step : steps) {
    total.add(step);
    by_algorithm[{step.op, step.algorithm}].add(step);
  }

  std::vector<Row> layers{{"ms", "Share", "GFLOP/s", "Operator", "Algorithm", "Output", "Name"}};
  for (const StepReport& step : steps) {
    const Row subject{operators(step), step.algorithm, output_shapes(step), step.name};
    layers.push_back(profile_row({step.seconds, step.flops}, total, subject));
  }
  print_table(">>><<<<", layers);

  std::vector<Row> summary{{"ms", "Share", "GFLOP/s", "Operator", "Algorithm"}};
  for (const auto& [subject, cost] : by_algorithm) {
    summary.push_back(profile_row(cost, total, subject));
  }
  summary.push_back(profile_row(total, total, {"all"}));
  fmt::print("\n");
  print_table(">>><<", summary);
}

void print_plan(const PlanReport& plan) {
  std::vector<Row> steps{{"Operator", "Algorithm", "Output", "Name"}};
  for (const StepReport& step : plan.steps) {
    steps.push_back({operators(step), step.algorithm, output_shapes(step), step.name});
    if (!step.writes_into.empty()) steps.back().push_back("writes into " + step.writes_into);
  }
  print_table("<<<<<", steps);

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
    print_profile(*report.profile);
    fmt::print("\n");
  }
  std::vector<Row> rows{{"Device", describe(report.device)}};
  for (const auto& [name, info] : report.inputs) {
    rows.push_back({"Input", name + " " + to_string(info)});
  }
  rows.push_back({"Load", milliseconds(report.load_seconds)});
  rows.push_back({"First run", milliseconds(report.first_run_seconds)});
  rows.push_back(
      {"Latency", fmt::format("{} (median of {} runs, from {} to {})",
                              milliseconds(report.median_seconds), report.runs,
                              milliseconds(report.min_seconds), milliseconds(report.max_seconds))});
  if (report.flops > 0) {
    const double rate = gigaflops_per_second(report.flops, report.median_seconds);
    rows.push_back({"Rate", fmt::format("{:.1f} GFLOP/s", rate)});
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
    print_plan(*report.plan);
  } else {
    fmt::print("No plan, because {}\n", printable(report.why_no_plan));
  }
}

void print_text(const std::vector<DeviceInfo>& devices) {
  std::vector<Row> rows{{"Name", "Hardware", "Threads", "In use", "Variants"}};
  for (const DeviceInfo& device : devices) {
    rows.push_back({device.name, device.description, std::to_string(device.threads), device.variant,
                    join(device.variants, " ")});
  }
  print_table("<<><<", rows);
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
