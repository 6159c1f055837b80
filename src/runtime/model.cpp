#include <tilewise/model.h>

#include <algorithm>

#include "core/copy_elements.h"
#include "core/fail.h"
#include "core/float_mode.h"
#include "core/memory_limit.h"
#include "onnx/import.h"
#include "runtime/open_backend.h"
#include "runtime/plan/tuner.h"
#include "runtime/run/check_inputs.h"
#include "runtime/run/context_pool.h"
#include "runtime/run/transfer.h"
#include "runtime/specializations.h"

namespace tilewise {
namespace {

void append(PlanReport& total, const PlanReport& part) {
  total.steps.insert(total.steps.end(), part.steps.begin(), part.steps.end());
  total.arena_bytes = std::max(total.arena_bytes, part.arena_bytes);
  total.live_bytes = std::max(total.live_bytes, part.live_bytes);
  total.scratch_bytes = std::max(total.scratch_bytes, part.scratch_bytes);
  total.packed_bytes += part.packed_bytes;
}

/// Stand-ins for the inputs, with no elements to read; nothing, if a shape is dynamic.
std::optional<Inputs> fixed_inputs(const Network& network) {
  alignas(8) static constexpr std::byte nowhere{};
  Inputs inputs;
  for (size_t i = 0; i < network.inputs.size(); ++i) {
    const auto& [name, type, shape] = network.input_ports[i];
    if (!type || !shape) return std::nullopt;
    TensorInfo info{.type = *type, .quantization = network.input_quantizations[i]};
    for (const Extent& extent : *shape) {
      if (!extent.size) return std::nullopt;
      info.shape.push_back(*extent.size);
    }
    inputs[name] = Tensor::borrow(info, &nowhere);
  }
  return inputs;
}

}  // namespace

struct Model::State {
  /// What a pass through the segments is for, if not just to run them.
  struct Goal {
    bool runs_last_segment = true;
    bool downloads = false;
    PlanReport* report = nullptr;  ///< gets their steps
    bool timed = false;
    Tuner* tuner = nullptr;  ///< gets their schedules
  };

  State(onnx::Imported model, const Options& options, int64_t limit)
      : backend(open_backend(options)),
        memory_limit(limit),
        files(std::move(model.files)),
        specializations(std::move(model.network)) {}

  /// With a plan, if the shapes are fixed.
  static std::shared_ptr<const State> make(const Options& options,
                                           FunctionRef<onnx::Imported()> import_model) {
    return catching_bad_alloc([&] {
      const int64_t bytes = memory_limit_of(options);
      const MemoryLimit limit(bytes);
      const FloatMode mode;
      auto state = std::make_shared<const State>(import_model(), options, bytes);
      const Specialization& plain = state->specializations.plain();
      const std::optional<Inputs> inputs = fixed_inputs(plain.network);
      if (inputs && !plain.needs_elements_to_plan()) {
        state->take_segments(*inputs, {.runs_last_segment = false});
      }
      return state;
    });
  }

  /// The segment's inputs, with the strides that they will be run with.
  std::vector<Tensor> arguments_of(const Segment& segment, std::map<int, Tensor>& values) const {
    std::vector<Tensor> arguments;
    arguments.reserve(segment.inputs.size());
    for (const Segment::Input& input : segment.inputs) {
      Tensor& value = values[input.value.id];
      if (!is_aligned(value)) value = value.clone();
      arguments.push_back(input.by_value ? value.to_host()
                                         : compacted_for(value, backend->accelerator()));
    }
    return arguments;
  }

  std::vector<Tensor> execute(const Inputs& inputs, const Goal& goal) const {
    const MemoryLimit limit(memory_limit);
    const FloatMode mode;
    return catching_bad_alloc([&] {
      std::vector<Tensor> results = take_segments(inputs, goal);
      if (goal.downloads) {
        for (Tensor& result : results) result = result.to_host();
      }
      return results;
    });
  }

  /// The results are on the accelerator, if there is one.
  std::vector<Tensor> take_segments(const Inputs& inputs, const Goal& goal) const {
    const std::shared_ptr<Specialization> specialization = specializations.for_inputs(inputs);
    const Network& network = specialization->network;
    check_inputs(network, inputs);
    std::map<int, Tensor> values;
    for (size_t i = 0; i < network.inputs.size(); ++i) {
      values[network.inputs[i].id] = inputs.at(network.input_ports[i].name);
    }

    ContextPool::Loan loan(contexts);
    std::optional<std::chrono::steady_clock::time_point> origin;
    std::vector<Tensor> results;
    for (PlanCache& plans : specialization->segments) {
      const Segment& segment = plans.segment();
      const bool last = &plans == &specialization->segments.back();
      std::vector<Tensor> arguments = arguments_of(segment, values);
      const auto schedule = [&](HalfStorage storage) {
        weights.drop_unused();
        Program program = trace(segment, network.constants, arguments);
        return schedule_of(std::move(program), *backend, weights, storage);
      };
      const auto plan_for = [&](HalfStorage storage) {
        std::shared_ptr<const Plan> plan = plans.get(
            arguments, storage, [&] { return Plan(schedule(storage), *backend, weights); });
        if (goal.report != nullptr) append(*goal.report, plan->report());
        return plan;
      };
      const auto run = [&](const Plan& plan) {
        if (!goal.timed) return plan.run(arguments, loan.context());
        if (!origin) origin = std::chrono::steady_clock::now();
        const Stopwatch stopwatch{std::span(goal.report->steps).last(plan.report().steps.size()),
                                  *origin};
        return plan.run(arguments, loan.context(), &stopwatch);
      };
      const std::shared_ptr<const Plan> plan = plan_for(HalfStorage::narrow);
      if (goal.tuner != nullptr) goal.tuner->add(schedule(HalfStorage::narrow));
      if (last && !goal.runs_last_segment) break;

      for (size_t i = 0; i < arguments.size(); ++i) {
        if (segment.inputs[i].by_value) continue;
        arguments[i] = moved_to(arguments[i], backend->accelerator());
      }
      std::optional<std::vector<Tensor>> outputs = run(*plan);
      if (!outputs) outputs = run(*plan_for(HalfStorage::wide));
      results = std::move(outputs).value();
      for (size_t i = 0; i < results.size() && !last; ++i)
        values[segment.outputs[i].id] = results[i];
    }
    return results;
  }

  std::shared_ptr<const Backend> backend;  // first, so that it outlives the plans
  int64_t memory_limit;
  onnx::Files files;
  mutable WeightCache weights;
  mutable Specializations specializations;
  mutable ContextPool contexts;
};

Model::Model(std::shared_ptr<const State> state) : state_(std::move(state)) {}

Model::Model(const Graph& graph, const Options& options)
    : Model(State::make(options, [&] { return onnx::Imported{*graph.network_}; })) {}

Model Model::load(const std::filesystem::path& path, const Options& options) {
  return Model(State::make(options, [&] { return onnx::import_file(path, options.map_files); }));
}

Model Model::from_bytes(std::span<const std::byte> bytes, const Options& options) {
  return from_files({.onnx = bytes}, options);
}

Model Model::from_files(const ModelFiles& files, const Options& options) {
  return Model(State::make(options, [&] { return onnx::import_copies(files); }));
}

const std::vector<Port>& Model::inputs() const {
  return state_->specializations.plain().network.input_ports;
}
const std::vector<Port>& Model::outputs() const {
  return state_->specializations.plain().network.output_ports;
}
DeviceInfo Model::device() const { return state_->backend->info(); }

ModelFiles Model::files() const { return state_->files.contents(); }

std::vector<Tensor> Model::run(const Inputs& inputs) const {
  return state_->execute(inputs, {.downloads = true});
}

std::vector<Tensor> Model::run_on_device(const Inputs& inputs) const {
  return state_->execute(inputs, {});
}

PlanReport Model::plan(const Inputs& inputs) const {
  PlanReport report;
  state_->execute(inputs, {.runs_last_segment = false, .report = &report});
  return report;
}

PlanReport Model::profile(const Inputs& inputs) const {
  PlanReport report;
  state_->execute(inputs, {.report = &report, .timed = true});
  return report;
}

void Model::tune(const Inputs& inputs,
                 const std::function<void(int64_t done, int64_t total)>& progress) const {
  Tuner tuner(*state_->backend);
  state_->execute(inputs, {.runs_last_segment = false, .tuner = &tuner});
  tuner.run(progress);
  state_->specializations.clear_plans();
}

}  // namespace tilewise
