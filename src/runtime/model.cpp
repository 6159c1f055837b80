#include <tilewise/model.h>

#include "core/fail.h"
#include "core/float_mode.h"
#include "onnx/import.h"
#include "runtime/plan/tuner.h"
#include "runtime/run/check_inputs.h"
#include "runtime/run/interpreter.h"
#include "runtime/run/output_choice.h"
#include "runtime/run/reporter.h"

namespace tilewise {
namespace {

/// Stand-ins for inputs of fixed shapes, with no elements to read.
Inputs declared_inputs(const Network& network) {
  alignas(8) static constexpr std::byte nowhere{};
  Inputs inputs;
  for (size_t i = 0; i < network.inputs.size(); ++i) {
    const auto& [name, type, shape] = network.input_ports[i];
    TensorInfo info{.type = type.value(), .quantization = network.input_quantizations[i]};
    for (const Extent& extent : shape.value()) info.shape.push_back(extent.size.value());
    inputs[name] = Tensor::borrow(info, &nowhere);
  }
  return inputs;
}

std::vector<Port> optional_inputs_of(const Network& network) {
  std::vector<Port> ports;
  ports.reserve(network.defaults.size());
  for (const auto& [name, input] : network.defaults) ports.push_back(input.port);
  return ports;
}

}  // namespace

struct Model::State {
  State(onnx::Imported model, const Device& device)
      : backend(device.backend_),
        memory_limit(device.memory_limit_),
        files(std::move(model.files)),
        metadata(std::move(model.metadata)),
        description(std::move(model.description)),
        optional_inputs(optional_inputs_of(model.network)),
        planner(*backend),
        specializations(std::move(model.network), planner) {
    for (size_t index = 0; index < outputs().size(); ++index)
      output_indices.emplace(outputs()[index].name, index);
  }

  /// With a plan, if the shapes are fixed. Whatever is wrong by then is wrong with the model.
  static std::shared_ptr<const State> make(const Device& device,
                                           FunctionRef<onnx::Imported()> import_model) {
    try {
      return catching_bad_alloc([&] {
        const MemoryLimit limit(device.memory_limit_);
        const FloatMode mode;
        auto state = std::make_shared<const State>(import_model(), device);
        if (state->specializations.plain().has_one_shape()) state->plan_declared_shapes();
        return state;
      });
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::bad_input) throw;
      throw Error(error.what(), ErrorKind::bad_model);
    }
  }

  const std::vector<Port>& outputs() const {
    return specializations.plain().network().output_ports;
  }

  void plan_declared_shapes() const {
    const MemoryLimit limit(memory_limit, &planner);
    const Specialization& plain = specializations.plain();
    try {
      interpret(plain, declared_inputs(plain.network()), {.runs_last_segment = false});
    } catch (const CannotUnroll&) {  // NOLINT(bugprone-empty-catch): the first run will plan
    }
  }

  std::vector<Tensor> interpret(const Specialization& specialization, const Inputs& inputs,
                                const RunRequest& request) const {
    check_inputs(specialization.network(), inputs);
    ContextPool::Loan loan(contexts);
    return Interpreter(specialization, *backend, planner, loan.context(), request).run(inputs);
  }

  /// Does the work of a public member, within the memory limit and in the default FloatMode.
  template <typename Body>
  auto call(const Body& body) const {
    const MemoryLimit limit(memory_limit, &planner);
    const FloatMode mode;
    return catching_bad_alloc(body);
  }

  /// `wanted` is as SpecializationKey::outputs.
  std::vector<Tensor> execute(const Inputs& inputs, const RunRequest& request,
                              const std::vector<size_t>& wanted = {}) const {
    SpecializationKey key{specializations.fed_defaults(inputs), wanted};
    try {
      return interpret(*specializations.get(key), inputs, request);
    } catch (const CannotUnroll&) {
      if (request.observer != nullptr) request.observer->restart();
      for (KeptValue& kept : request.kept) kept.outcome = {};
      key.unrolling = Unrolling::never;
      return interpret(*specializations.get(key), inputs, request);
    }
  }

  /// Calls `body(inputs, kept values)`. If there is a state, the call may advance it.
  template <typename Body>
  auto call_with(KeptState* kept, const Inputs& inputs, bool advances, const Body& body) const {
    return call([&] {
      if (kept == nullptr) return body(inputs, std::span<KeptValue>());
      KeptState::Transaction transaction(*kept, inputs);
      auto result = body(transaction.inputs(), transaction.values());
      if (advances) transaction.commit(*backend);
      return result;
    });
  }

  std::vector<Tensor> run(KeptState* state, const Inputs& fed, const RunOptions& options,
                          bool downloads) const {
    return call_with(
        state, fed, /*advances=*/true, [&](const Inputs& inputs, std::span<KeptValue> kept) {
          const OutputChoice choice(outputs(), output_indices, options, *backend, kept);
          const RunRequest request{.destinations = choice.destinations(),
                                   .is_cancelled = &options.is_cancelled,
                                   .kept = kept,
                                   .downloads = downloads};
          return choice.deliver(execute(inputs, request, choice.computed()), downloads);
        });
  }

  PlanReport report(KeptState* state, const Inputs& fed, bool runs) const {
    return call_with(
        state, fed, /*advances=*/false, [&](const Inputs& inputs, std::span<KeptValue> kept) {
          Reporter reporter(*backend, /*is_timed=*/runs);
          execute(inputs, {.observer = &reporter, .runs_last_segment = runs, .kept = kept});
          PlanReport result = std::move(reporter).report();
          result.packed_bytes = planner.packed_bytes();
          return result;
        });
  }

  std::shared_ptr<const Backend> backend;  // first, so that it outlives the plans
  int64_t memory_limit;
  onnx::Files files;
  std::map<std::string, std::string> metadata;
  ModelDescription description;
  std::vector<Port> optional_inputs;
  mutable Planner planner;
  mutable Specializations specializations;
  mutable ContextPool contexts;
  OutputIndices output_indices;
};

Model::Model(std::shared_ptr<const State> state) : state_(std::move(state)) {}

Model::Model(const Graph& graph, const Device& device)
    : Model(State::make(device, [&] { return onnx::Imported{*graph.network_}; })) {}

Model Model::load(const std::filesystem::path& path, const Device& device) {
  return Model(State::make(device, [&] { return onnx::import_file(path, device.map_files_); }));
}

Model Model::from_bytes(std::span<const std::byte> bytes, const Device& device) {
  return from_files({.onnx = bytes}, device);
}

Model Model::from_files(const ModelFiles& files, const Device& device) {
  return Model(State::make(device, [&] { return onnx::import_copies(files); }));
}

Model::Model(const Graph& graph, const Options& options) : Model(graph, Device::open(options)) {}

Model Model::load(const std::filesystem::path& path, const Options& options) {
  return load(path, Device::open(options));
}

Model Model::from_bytes(std::span<const std::byte> bytes, const Options& options) {
  return from_bytes(bytes, Device::open(options));
}

Model Model::from_files(const ModelFiles& files, const Options& options) {
  return from_files(files, Device::open(options));
}

const std::vector<Port>& Model::inputs() const {
  return state_->specializations.plain().network().input_ports;
}
const std::vector<Port>& Model::optional_inputs() const { return state_->optional_inputs; }
const std::vector<Port>& Model::outputs() const { return state_->outputs(); }
DeviceInfo Model::device() const { return state_->backend->info(); }
const std::map<std::string, std::string>& Model::metadata() const { return state_->metadata; }
const ModelDescription& Model::description() const { return state_->description; }
ModelFiles Model::files() const { return state_->files.contents(); }

std::vector<Tensor> Model::run(const Inputs& inputs, const RunOptions& options) const {
  return state_->run(kept_.get(), inputs, options, /*downloads=*/true);
}

std::vector<Tensor> Model::run_on_device(const Inputs& inputs, const RunOptions& options) const {
  return state_->run(kept_.get(), inputs, options, /*downloads=*/false);
}

Model Model::with_state(const std::map<std::string, std::string>& carried) const {
  Model stateful(state_);
  stateful.kept_ = catching_bad_alloc([&] {
    return std::make_shared<detail::KeptState>(state_->specializations.source(), carried);
  });
  return stateful;
}

PlanReport Model::plan(const Inputs& inputs) const {
  return state_->report(kept_.get(), inputs, /*runs=*/false);
}
PlanReport Model::profile(const Inputs& inputs) const {
  return state_->report(kept_.get(), inputs, /*runs=*/true);
}

void Model::tune(const Inputs& inputs,
                 const std::function<void(int64_t done, int64_t total)>& progress) const {
  Tuner tuner(*state_->backend);
  state_->call_with(
      kept_.get(), inputs, /*advances=*/false, [&](const Inputs& all, std::span<KeptValue> kept) {
        return state_->execute(all, {.observer = &tuner, .runs_last_segment = false, .kept = kept});
      });
  tuner.run(progress);
  state_->planner.clear();
}

}  // namespace tilewise
