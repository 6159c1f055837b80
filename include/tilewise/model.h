// Running a whole network, from an ONNX file or a Graph.
#pragma once

#include <tilewise/device.h>
#include <tilewise/graph.h>
#include <tilewise/tensor.h>

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace tilewise {

/// A model's inputs by name. They may have any strides.
using Inputs = std::map<std::string, Tensor>;

/// One step of a plan.
struct StepReport {
  std::string name;  ///< of the node that it comes from
  std::string op;
  /// As Kernel::algorithm(), or "view" or "in_place" for a step that executes nothing.
  std::string algorithm;
  std::vector<std::string> fused;  ///< what was folded into it: "BatchNorm", "Add", "Relu", "Pad"
  std::string writes_into;         ///< the Concat or Pad whose output it writes straight into
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  double flops = 0;    ///< of the direct algorithm, where the step is a convolution or a MatMul
  double seconds = 0;  ///< from Model::profile() alone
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
  /// Maps an ONNX file and its external data, which must not change while the model lives.
  /// If operators are unsupported, the error lists them all.
  static Model load(const std::filesystem::path& path, const Options& options = {});
  /// Copies an ONNX model from memory. It cannot have external data.
  static Model from_bytes(std::span<const std::byte> bytes, const Options& options = {});
  explicit Model(const Graph& graph, const Options& options = {});

  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  DeviceInfo device() const;

  /// Gives new, dense, row-major tensors in the order of outputs().
  std::vector<Tensor> run(const Inputs& inputs) const;

  /// Plans for these inputs. It executes only what decides a shape.
  PlanReport plan(const Inputs& inputs) const;
  /// Runs once, and times each step.
  PlanReport profile(const Inputs& inputs) const;

 private:
  struct State;
  Model(Network network, const Options& options);

  std::shared_ptr<const State> state_;
};

}  // namespace tilewise
