// Running a whole network, from an ONNX file or a Graph.
#pragma once

#include <tilewise/device.h>
#include <tilewise/graph.h>
#include <tilewise/tensor.h>

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace tilewise::detail {
class KeptState;
}  // namespace tilewise::detail

#pragma GCC visibility push(default)
namespace tilewise {

/// A model's inputs by name. They may have any strides, and lie on any device.
using Inputs = std::map<std::string, Tensor>;

/// The contents of an ONNX model's files.
struct ModelFiles {
  std::span<const std::byte> onnx{};
  /// By the names that the model gives them.
  std::map<std::string, std::span<const std::byte>> external_data{};
};

/// The fields in which an ONNX file describes itself. None affects a run.
struct ModelDescription {
  std::string producer_name{};
  std::string domain{};
  int64_t model_version = 0;
  std::string doc_string{};
  std::string graph_name{};
  std::string graph_doc_string{};
};

/// What a run computes, where it puts that, and when it gives up.
struct RunOptions {
  /// The outputs to give, in this order. What only the others need is not computed. With none, it
  /// gives them all.
  std::vector<std::string> outputs{};
  /// Tensors of the caller's that are to receive some of those outputs, by name. Each must have its
  /// output's type and shape. One that is dense, is on the model's device and overlaps no input is
  /// written directly. Any other gets a copy. If the run fails, they may be partly written.
  std::map<std::string, Tensor> into{};
  /// The calling thread asks this between steps. Once it gives true, the run throws an Error of the
  /// kind `cancelled`. An exception that it throws passes through.
  std::function<bool()> is_cancelled{};
};

/// One launch of an OpenCL kernel. The times are the device's own, from Model::profile() alone.
struct LaunchReport {
  std::string kernel;
  double start = 0;  ///< in seconds since the run began
  double seconds = 0;
};

/// One step of a plan.
struct StepReport {
  std::string name;    ///< of the node that it comes from
  std::string op;      ///< "Upload" and "Download" move a tensor between the CPU and the device
  std::string device;  ///< where it runs: the model's device, or the CPU in its place
  /// As Kernel::algorithm(), or "view" or "in_place" for a step that executes nothing.
  std::string algorithm;
  std::string variant;             ///< on OpenCL, the algorithm's tile or work-group size
  std::vector<std::string> fused;  ///< what was folded into it: "BatchNorm", "Add", "Relu", "Pad"
  std::string writes_into;         ///< the Concat or Pad whose output it writes straight into
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  double flops = 0;    ///< of the direct algorithm, where the step is a convolution or a MatMul
  double start = 0;    ///< in seconds since the run began, from Model::profile() alone
  double seconds = 0;  ///< likewise; on an OpenCL device, the sum over its launches
  std::vector<LaunchReport> launches;
};

/// How a model runs on inputs of certain shapes. The steps of a loop are listed once, with the
/// operations and the times of all its trips.
struct PlanReport {
  std::vector<StepReport> steps;
  int64_t arena_bytes = 0;    ///< for all intermediate tensors
  int64_t live_bytes = 0;     ///< the most of those that are alive at once
  int64_t scratch_bytes = 0;  ///< for all threads
  int64_t packed_bytes = 0;   ///< of all the weights that the model now holds, each counted once
};

/// A handle to a network on a device. Any number of threads may use it at once.
///
/// The first run plans, which packs weights. A run with new input shapes adapts that plan, and
/// recent plans are cached. A model whose shapes are all fixed plans as it loads. Every failure
/// throws Error.
class Model {
 public:
  /// Takes a private copy of an ONNX file and its external data, which may then change or go.
  /// If operators are unsupported, the error lists them all.
  static Model load(const std::filesystem::path& path, const Options& options = {});
  /// Copies an ONNX model from memory.
  static Model from_bytes(std::span<const std::byte> bytes, const Options& options = {});
  /// The same for a model that may have external data.
  static Model from_files(const ModelFiles& files, const Options& options = {});
  explicit Model(const Graph& graph, const Options& options = {});

  // The same on a device that is open, with the options that it was opened with. All the models on
  // one Device share its threads.
  static Model load(const std::filesystem::path& path, const Device& device);
  static Model from_bytes(std::span<const std::byte> bytes, const Device& device);
  static Model from_files(const ModelFiles& files, const Device& device);
  Model(const Graph& graph, const Device& device);

  const std::vector<Port>& inputs() const;
  /// The inputs that have an initialiser, sorted by name. A run may feed them, and need not.
  const std::vector<Port>& optional_inputs() const;
  const std::vector<Port>& outputs() const;
  DeviceInfo device() const;
  /// The file's metadata_props. If a key is repeated, the last value counts.
  const std::map<std::string, std::string>& metadata() const;
  /// It is empty for a Graph.
  const ModelDescription& description() const;
  /// What it was loaded from, valid while it lives. They are empty for a Graph.
  ModelFiles files() const;

  /// Gives new, dense, row-major tensors on the host, in the order of outputs(), unless the options
  /// say otherwise.
  std::vector<Tensor> run(const Inputs& inputs, const RunOptions& options = {}) const;
  /// The same, but new outputs stay in the device's memory. It returns when they are complete.
  std::vector<Tensor> run_on_device(const Inputs& inputs, const RunOptions& options = {}) const;

  /// A handle to the same model with a state of its own. Each output that is named is kept on the
  /// device, and is the next call's input of the name beside it. A call may feed such an input, to
  /// start or restart, and the first must. An output that is its input with something appended,
  /// as a KV cache is, grows in place. A call that fails leaves the state as it was.
  ///
  /// Copies of the new handle share its state, which takes one call at a time: another throws.
  /// plan(), profile() and tune() read the state, and do not advance it.
  Model with_state(const std::map<std::string, std::string>& carried) const;

  /// Plans for these inputs. It executes only as far as the last loop, or the last tensor whose
  /// elements decide a shape.
  PlanReport plan(const Inputs& inputs) const;
  /// Runs once, and times each step.
  PlanReport profile(const Inputs& inputs) const;

  /// Times the ways in which an OpenCL device can run each step for inputs of these shapes, and
  /// stores the fastest in the cache folder, for this and every later model with such a step.
  /// `progress` hears how many steps are done, of how many. Throws Error for a CPU, or if the
  /// results cannot be stored.
  void tune(const Inputs& inputs,
            const std::function<void(int64_t done, int64_t total)>& progress = {}) const;

 private:
  struct State;
  explicit Model(std::shared_ptr<const State> state);

  std::shared_ptr<const State> state_;
  std::shared_ptr<detail::KeptState> kept_;
};

}  // namespace tilewise
#pragma GCC visibility pop
