#include <tilewise/model.h>

#include <algorithm>
#include <deque>

#include "core/copy_elements.h"
#include "core/fail.h"
#include "onnx/import.h"
#include "runtime/check_inputs.h"
#include "runtime/choose.h"
#include "runtime/plan_cache.h"

namespace tilewise {
namespace {

/// Lends out run contexts, so that there are as many as there have been runs at once.
class ContextPool {
 public:
  class Loan {
   public:
    explicit Loan(ContextPool& pool) : pool_(&pool) {
      const std::lock_guard lock(pool.mutex_);
      if (pool.idle_.empty()) pool.idle_.emplace_back();
      held_.splice(held_.begin(), pool.idle_, pool.idle_.begin());
    }
    ~Loan() {
      const std::lock_guard lock(pool_->mutex_);
      pool_->idle_.splice(pool_->idle_.begin(), held_);
    }
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;

    RunContext& context() { return held_.front(); }

   private:
    ContextPool* pool_;
    std::list<RunContext> held_;
  };

 private:
  std::mutex mutex_;
  std::list<RunContext> idle_;
};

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
  enum class Goal : uint8_t { run, plan, profile };

  State(Network source, const Options& options)
      : backend(open_backend(options)), network(std::move(source)) {
    require(!network.outputs.empty(), "the model has no outputs");
    fold_constants(network);
    for (Segment& segment : split_into_segments(network)) segments.emplace_back(std::move(segment));
    network.nodes.clear();
  }

  bool needs_elements_to_plan() const {
    const std::vector<Segment::Input>& inputs = segments[0].segment().inputs;
    const auto by_value = [](const Segment::Input& input) { return input.by_value; };
    return segments.size() > 1 || std::any_of(inputs.begin(), inputs.end(), by_value);
  }

  /// Takes the segments in turn. Unless the goal is only to run, it adds their steps to `report`.
  std::vector<Tensor> execute(const Inputs& inputs, Goal goal, PlanReport& report) const {
    check_inputs(network, inputs);
    std::map<int, Tensor> values;
    for (size_t i = 0; i < network.inputs.size(); ++i) {
      const Tensor& input = inputs.at(network.input_ports[i].name);
      values[network.inputs[i].id] = is_aligned(input) ? input : input.clone();
    }

    ContextPool::Loan loan(contexts);
    std::vector<Tensor> results;
    for (PlanCache& plans : segments) {
      const Segment& segment = plans.segment();
      const bool last = &plans == &segments.back();
      std::vector<Tensor> arguments;
      arguments.reserve(segment.inputs.size());
      for (const Segment::Input& input : segment.inputs)
        arguments.push_back(values[input.value.id]);
      const std::shared_ptr<const Plan> plan = plans.get(arguments, [&] {
        return Plan(trace(segment, network.constants, arguments), *backend, weights);
      });

      if (goal != Goal::run) append(report, plan->report());
      if (goal == Goal::plan && last) break;
      const size_t timed = goal == Goal::profile ? plan->report().steps.size() : 0;
      results = plan->run(arguments, loan.context(), std::span(report.steps).last(timed));
      for (size_t i = 0; i < results.size() && !last; ++i)
        values[segment.outputs[i].id] = results[i];
    }
    return results;
  }

  std::shared_ptr<const Backend> backend;  // first, so that it outlives the plans
  Network network;
  mutable WeightCache weights;
  mutable std::deque<PlanCache> segments;
  mutable ContextPool contexts;
};

Model::Model(Network network, const Options& options)
    : state_(std::make_shared<const State>(std::move(network), options)) {
  const std::optional<Inputs> inputs = fixed_inputs(state_->network);
  if (inputs && !state_->needs_elements_to_plan()) plan(*inputs);
}

Model::Model(const Graph& graph, const Options& options) : Model(*graph.network_, options) {}

Model Model::load(const std::filesystem::path& path, const Options& options) {
  return {onnx::import_file(path), options};
}

Model Model::from_bytes(std::span<const std::byte> bytes, const Options& options) {
  return {onnx::import_bytes(bytes), options};
}

const std::vector<Port>& Model::inputs() const { return state_->network.input_ports; }
const std::vector<Port>& Model::outputs() const { return state_->network.output_ports; }
DeviceInfo Model::device() const { return state_->backend->info(); }

std::vector<Tensor> Model::run(const Inputs& inputs) const {
  PlanReport unused;
  return state_->execute(inputs, State::Goal::run, unused);
}

PlanReport Model::plan(const Inputs& inputs) const {
  PlanReport report;
  state_->execute(inputs, State::Goal::plan, report);
  return report;
}

PlanReport Model::profile(const Inputs& inputs) const {
  PlanReport report;
  state_->execute(inputs, State::Goal::profile, report);
  return report;
}

}  // namespace tilewise
