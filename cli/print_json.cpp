#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "print.h"

namespace tilewise::cli {
namespace {

using Json = nlohmann::ordered_json;

template <typename T>
Json json_of(const std::vector<T>& items);

Json json_of(const TensorInfo& info) {
  const std::vector<int64_t> shape(info.shape.begin(), info.shape.end());
  return {{"type", to_string(info.type)}, {"shape", shape}};
}

Json named_tensor(const std::string& name, const TensorInfo& info) {
  Json json{{"name", name}};
  json.update(json_of(info));
  return json;
}

Json json_of(const Extent& extent) {
  if (extent.size) return *extent.size;
  return extent.name.empty() ? Json() : Json(extent.name);
}

Json json_of(const Port& port) {
  return {
      {"name", port.name},
      {"type", port.type ? Json(to_string(*port.type)) : Json()},
      {"shape", port.shape ? json_of(*port.shape) : Json()},
  };
}

Json json_of(const DeviceInfo& device) {
  return {
      {"name", device.name},       {"description", device.description}, {"threads", device.threads},
      {"variant", device.variant}, {"variants", device.variants},
  };
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json json_of(const AlgorithmCheck& check) {
  return {{"family", check.family},
          {"algorithm", check.algorithm},
          {"fault", text_or_null(check.fault)}};
}

Json json_of(const DeviceCheck& check) {
  return {{"device", check.device.name},
          {"driver", check.device.driver},
          {"passed", check.has_passed()},
          {"algorithms", json_of(check.algorithms)}};
}

Json json_of(const std::map<std::string, TensorInfo>& tensors) {
  Json json = Json::array();
  for (const auto& [name, info] : tensors) json.push_back(named_tensor(name, info));
  return json;
}

Json json_of(const Latency& latency) {
  return {
      {"runs", latency.runs},
      {"min_ms", latency.min_seconds * 1e3},
      {"median_ms", latency.median_seconds * 1e3},
      {"max_ms", latency.max_seconds * 1e3},
  };
}

Json json_of(const LaunchReport& launch) {
  return {{"kernel", launch.kernel}, {"ms", launch.seconds * 1e3}};
}

Json json_of(const StepReport& step) {
  return {
      {"name", step.name},
      {"op", step.op},
      {"device", step.device},
      {"algorithm", step.algorithm},
      {"variant", text_or_null(step.variant)},
      {"fused", step.fused},
      {"writes_into", text_or_null(step.writes_into)},
      {"inputs", json_of(step.inputs)},
      {"outputs", json_of(step.outputs)},
      {"flops", step.flops},
  };
}

Json json_of(const PlanReport& plan) {
  return {
      {"steps", json_of(plan.steps)},        {"packed_bytes", plan.packed_bytes},
      {"arena_bytes", plan.arena_bytes},     {"live_bytes", plan.live_bytes},
      {"scratch_bytes", plan.scratch_bytes},
  };
}

Json json_of(const WrittenOutput& output) {
  Json json = named_tensor(output.name, output.info);
  json["file"] = output.file;
  return json;
}

Json json_of(const Prediction& prediction) {
  return {
      {"index", prediction.index},
      {"label", prediction.label},
      {"probability", prediction.probability},
  };
}

Json json_of(const Classification& result) {
  return {
      {"image", result.image},
      {"latency_ms", result.seconds * 1e3},
      {"predictions", json_of(result.predictions)},
  };
}

template <typename T>
Json json_of(const std::vector<T>& items) {
  Json json = Json::array();
  for (const T& item : items) json.push_back(json_of(item));
  return json;
}

Json timed_steps(const std::vector<StepReport>& steps) {
  Json json = json_of(steps);
  for (size_t i = 0; i < steps.size(); ++i) {
    json[i]["ms"] = steps[i].seconds * 1e3;
    json[i]["gflops_per_second"] = gigaflops_per_second(steps[i].flops, steps[i].seconds);
    json[i]["launches"] = json_of(steps[i].launches);
  }
  return json;
}

void print(const Json& json) {
  // Names and paths need not be valid UTF-8, and JSON must be.
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace

void print_json(const std::vector<WrittenOutput>& outputs) {
  print({{"outputs", json_of(outputs)}});
}

void print_json(const BenchReport& report) {
  Json json{
      {"device", json_of(report.device)},
      {"inputs", json_of(report.inputs)},
      {"load_ms", report.load_seconds * 1e3},
      {"first_run_ms", report.first_run_seconds * 1e3},
      {"first_planning_ms", report.first_planning_seconds * 1e3},
  };
  json.update(json_of(report.latency));
  json["gflops_per_second"] = gigaflops_per_second(report.flops, report.latency.median_seconds);
  if (report.with_transfers) json["with_transfers"] = json_of(*report.with_transfers);
  if (const std::optional<SizeSweep>& sweep = report.sweep) {
    json["sizes"] = {{"new", json_of(sweep->new_size)},
                     {"repeated", json_of(sweep->repeated)},
                     {"planning_ms", sweep->planning_seconds * 1e3}};
  }
  if (report.profile) json["profile"] = timed_steps(*report.profile);
  print(json);
}

void print_json(const InspectReport& report) {
  print({
      {"device", json_of(report.device)},
      {"inputs", json_of(report.inputs)},
      {"outputs", json_of(report.outputs)},
      {"plan", report.plan ? json_of(*report.plan) : Json()},
  });
}

void print_json(const TuneReport& report) {
  print({
      {"device", json_of(report.device)},
      {"inputs", json_of(report.inputs)},
      {"steps", report.steps},
      {"search_ms", report.search_seconds * 1e3},
      {"before", json_of(report.before)},
      {"after", json_of(report.after)},
  });
}

void print_json(const DevicesReport& report) {
  print({
      {"devices", json_of(report.devices)},
      {"why_no_opencl", text_or_null(report.why_no_opencl)},
      {"checks", json_of(report.checks)},
  });
}

void print_json(const std::vector<Classification>& results) {
  print({{"images", json_of(results)}});
}

}  // namespace tilewise::cli
