// Running single operators: Device::configure makes a Kernel, and the Kernel runs.
#pragma once

#include <tilewise/operators.h>
#include <tilewise/tensor.h>

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilewise::detail {
class Backend;
}  // namespace tilewise::detail

#pragma GCC visibility push(default)
namespace tilewise {

enum class Precision : uint8_t {
  /// A layer's relative L2 error is at most 1e-5. Winograd's algorithm and split products are used
  /// where they keep this.
  f32,
  /// Lets a GPU, or an Arm CPU with half-precision arithmetic, store and multiply in float16. The
  /// caller promises that the activations fit. Other CPUs compute in f32.
  f16,
  strict,  ///< plain float32 multiply-adds alone
  /// Lets a CPU with AMX, AVX512-BF16 or BFMMLA multiply by trained weights in bfloat16, with sums
  /// in float32, and store the tensors between such layers so. Other devices compute in f32.
  bf16,
};

/// By the name of its enumerator. Throws Error for any other.
Precision precision_named(std::string_view name);

/// Lends the library a host's own threads. It must call `job(i)` once for each i below `count`, and
/// return when all those calls have. They may run on any threads, in any order, at once or in turn:
/// a job never waits for another, and never throws. Several threads may call an executor at once.
using Executor = std::function<void(int count, const std::function<void(int)>& job)>;

/// Where and how a Device or a Model computes.
/// It is called before a kernel is compiled and, with `is_done`, once that has succeeded. It must
/// not call the library.
using CompileObserver = std::function<void(const std::string& kernel, bool is_done)>;

struct Options {
  /// A name from devices(). "cpu" has the best instruction set that TILEWISE_ISA allows;
  /// "cpu:VARIANT" has that one of its variants. "opencl" is a GPU if there is one, or else any
  /// OpenCL device; "opencl:N" is that one of them.
  std::string device = "cpu";
  /// 0 is one for each fast core that the process may use, by its affinity and its cgroup's quota.
  int threads = 0;
  Precision precision = Precision::f32;
  /// Whether convolutions may use Winograd's algorithm. See docs/winograd.md for its accuracy.
  bool winograd = true;
  /// The most bytes of the host's memory for one call's tensors and scratch, together with the
  /// model's packed weights and plans. Cached plans make way, and then the call throws Error. 0 is
  /// the machine's memory, or its cgroup's limit.
  int64_t memory_limit = 0;
  /// If set, the library starts no threads, and gives this up to `threads` jobs at a time.
  Executor executor{};
  /// With the device "opencl": an in-order cl_command_queue of the caller's. It brings its context
  /// and device, and all work goes onto it.
  void* opencl_queue = nullptr;
  /// Makes Model::load map the files in place of copying them. The caller promises that nothing
  /// writes to them while the model lives.
  bool map_files = false;
  /// Hears of each OpenCL kernel that is not in the cache, and so may take a second to compile.
  CompileObserver on_compile{};
};

struct DeviceInfo {
  std::string name;         ///< what to open it by
  std::string description;  ///< the hardware
  int threads = 0;          ///< of the CPU, which does what an OpenCL device has no kernel for
  /// The code in use: "avx512", "avx2", "baseline", "neon", "opencl", or "reference" for the plain
  /// loops.
  std::string variant;
  /// All that this machine can run and TILEWISE_ISA allows, fastest first.
  std::vector<std::string> variants;
  bool has_own_memory = false;  ///< whether tensors must be uploaded to it
  bool is_gpu = false;          ///< an OpenCL device may also be a CPU or another accelerator
  std::string driver{};         ///< of an OpenCL device: its name, vendor and versions
};

/// The devices of this machine: the CPU, and then those of OpenCL. Throws Error if TILEWISE_ISA
/// names no instruction set.
std::vector<DeviceInfo> devices();

/// An input at configure time: the description of a tensor that run() will bring, or a constant.
/// A constant is packed once or kept, so it must not change while the kernel lives.
struct Operand {
  Operand(const TensorInfo& description) : info(description) {}
  Operand(const Tensor& tensor) : info(tensor.info()), constant(tensor) {}

  TensorInfo info;
  std::optional<Tensor> constant;
};

/// An operator that is ready to run. It is immutable: any number of threads may run it at once.
class Kernel {
 public:
  /// The outputs, with the strides that run() writes directly.
  const std::vector<TensorInfo>& outputs() const;
  /// The name of the algorithm that was chosen.
  const std::string& algorithm() const;
  /// The bytes of scratch memory that a run needs.
  int64_t workspace_size() const;

  /// `inputs` are the operands that were not constants, in order. A tensor goes through a
  /// temporary copy if it is on another device, if its strides are not those configured or do not
  /// suit the algorithm, or if it is an output that may overlap an input. It returns when the work
  /// is done. Throws Error if a type, shape or quantisation is not as configured.
  void run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) const;
  /// The same with the caller's scratch: a dense tensor of at least workspace_size() bytes, on the
  /// device.
  void run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
           const Tensor& workspace) const;
  /// The same, into new tensors on the host, as outputs() describes them.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const;

 private:
  friend class Device;
  struct State;
  explicit Kernel(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

struct KernelOptions {
  /// The caller's own outputs, where they are views or have a quantisation of their own.
  std::vector<TensorInfo> outputs{};
  /// One of Device::algorithms(), to use in place of the cheapest. On OpenCL, a slash and a variant
  /// may follow.
  std::string algorithm{};
};

/// A handle to a device and its threads. Copies share them, as do the Models that are loaded on it.
/// Every member is thread-safe.
/// All Devices and Models that are open on one OpenCL device or queue can use each other's tensors.
class Device {
 public:
  /// Throws Error if there is no such device, or an option is out of range.
  static Device open(const Options& options = {});
  /// By name alone. It is a template so that a list in braces always means Options.
  template <std::convertible_to<std::string> Name>
  static Device open(const Name& name) {
    return open(Options{.device = name});
  }

  DeviceInfo info() const;

  /// A new tensor in the device's memory, uninitialised. That of a CPU is the host's.
  Tensor allocate(const TensorInfo& info) const;
  /// The tensor itself if it is in the device's memory, or else a copy that is.
  Tensor upload(const Tensor& tensor) const;
  /// Views and retains a buffer of the caller's. Throws Error unless it belongs to opencl_context()
  /// and holds all the elements, at a multiple of their size.
  Tensor borrow(const TensorInfo& info, const OpenclMemory& memory) const;
  /// The cl_context. Throws Error for a CPU.
  void* opencl_context() const;

  /// Chooses an algorithm and packs the constants. Throws Error with the reason that validate()
  /// gives, or if a forced algorithm does not apply.
  Kernel configure(const Operator& op, const std::vector<Operand>& inputs,
                   const KernelOptions& options = {}) const;

  /// The algorithms that can compute this, cheapest first; "reference" is the last.
  /// Throws Error with the reason that validate() gives.
  std::vector<std::string> algorithms(const Operator& op, const std::vector<Operand>& inputs) const;

 private:
  friend class Model;
  explicit Device(const Options& options);

  std::shared_ptr<const detail::Backend> backend_;
  int64_t memory_limit_;
  bool map_files_;
};

}  // namespace tilewise
#pragma GCC visibility pop
