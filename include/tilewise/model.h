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

/// How a model runs on inputs of certain shapes.
struct PlanReport {
  std::vector<StepReport> steps;
  int64_t arena_bytes = 0;    ///< for all intermediate tensors
  int64_t live_bytes = 0;     ///< the most of those that are alive at once
  int64_t scratch_bytes = 0;  ///< for all threads
  int64_t packed_bytes = 0;   ///< of weights
};

/// A handle to a network on a device. Any number of threads may use it at once.
///
/// The first run with new input shapes plans for them, which packs weights; later runs reuse the
/// plan. A model whose shapes are all fixed plans as it loads. Every failure throws Error.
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

  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  DeviceInfo device() const;
  /// What it was loaded from, valid while it lives. They are empty for a Graph.
  ModelFiles files() const;

  /// Gives new, dense, row-major tensors on the host, in the order of outputs().
  std::vector<Tensor> run(const Inputs& inputs) const;
  /// The same, but the outputs stay in the device's memory. It returns when they are complete.
  std::vector<Tensor> run_on_device(const Inputs& inputs) const;

  /// Plans for these inputs. It executes only what decides a shape.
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
};

}  // namespace tilewise
#pragma GCC visibility pop
