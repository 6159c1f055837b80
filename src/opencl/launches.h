// A routine on OpenCL is a list of kernel launches, with all worked out but the tensors' buffers.
#pragma once

#include "opencl/driver/bound_kernel.h"
#include "opencl/gpu.h"

namespace tilewise::opencl {

/// A tensor that a kernel takes, by where a run will find it.
struct Slot {
  enum class Kind : uint8_t { none, input, output, scratch, held, overflow_flag };
  Kind kind = Kind::none;
  size_t input_index = 0;
  std::shared_ptr<const Buffer> buffer{};
  int64_t offset = 0;       ///< in bytes
  DType type = DType::f32;  ///< unless it is an input or the output, whose types the request has

  static Slot input(size_t index) { return {Kind::input, index}; }
  static Slot output() { return {Kind::output}; }
  static Slot held(std::shared_ptr<const Buffer> buffer, DType type) {
    return {.kind = Kind::held, .buffer = std::move(buffer), .type = type};
  }

  explicit operator bool() const { return kind != Kind::none; }
  Slot operator+(int64_t bytes) const { return {kind, input_index, buffer, offset + bytes, type}; }
};

class Launches {
 public:
  /// `group_size` is for the kernels that take any. It is a power of 2.
  explicit Launches(const Gpu& gpu, int64_t group_size = 256, const Request* request = nullptr)
      : gpu_(&gpu), group_size_(group_size), request_(request) {}

  const Gpu& gpu() const { return *gpu_; }
  /// The work-items in each group of that kernel. It compiles the kernel.
  int64_t group_size(const KernelSpec& spec) const;

  DType type_of(const Slot& slot) const;
  /// The spec of a kernel that takes float16 or float32, for these tensors.
  KernelSpec for_types(KernelSpec spec, const std::vector<Slot>& tensors) const;

  Slot scratch(int64_t elements, DType type = DType::f32);
  /// Keeps packed weights for as long as the routine lives.
  Slot hold(std::shared_ptr<const Buffer> weights, int64_t bytes, DType type);
  /// A copy of a tensor on the host, with its strides.
  Slot upload(const Tensor& tensor) const;
  /// The same for a table. An empty one has no slot.
  template <typename Values>
  Slot table(const Values& values) const {
    const std::span bytes = std::as_bytes(std::span(values));
    if (bytes.empty()) return {};
    return upload(Tensor::borrow({DType::u8, {std::ssize(bytes)}}, bytes.data()));
  }

  /// For at least that many work-items.
  template <typename Parameters>
  void add(const KernelSpec& spec, const Parameters& parameters, std::vector<Slot> tensors,
           int64_t items) {
    const int64_t size = group_size(spec);
    add_groups(spec, parameters, std::move(tensors), (items + size - 1) / size, size);
  }

  /// The same for a kernel that takes float16 or float32.
  template <typename Parameters>
  void add_for_types(const KernelSpec& spec, const Parameters& parameters,
                     const std::vector<Slot>& tensors, int64_t items) {
    add(for_types(spec, tensors), parameters, tensors, items);
  }

  template <typename Parameters>
  void add_groups(const KernelSpec& spec, const Parameters& parameters, std::vector<Slot> tensors,
                  int64_t groups, int64_t group_size) {
    const std::span bytes = std::as_bytes(std::span(&parameters, 1));
    if (groups == 0) return;
    const CompiledProgram& program = gpu_->program(spec);
    if (reports_overflow(spec)) tensors.push_back({Slot::Kind::overflow_flag});
    launches_.push_back(
        {std::make_shared<BoundKernel>(program, bytes, groups, group_size), std::move(tensors)});
    names_.push_back(program.name);
  }

  /// Makes each run wait for its launches, and then pass on where that tensor lies.
  void inspect_afterwards(Slot tensor, std::function<void(const Place&)> inspect);

  Routine routine() &&;
  /// For launches on held tensors alone. It waits for them.
  void run_now() &&;

 private:
  struct Launch {
    std::shared_ptr<BoundKernel> kernel;
    std::vector<Slot> tensors;
  };

  static bool reports_overflow(const KernelSpec& spec);

  const Gpu* gpu_;
  int64_t group_size_;
  const Request* request_;
  std::vector<Launch> launches_;
  std::vector<std::string> names_;  // of their kernels
  std::function<void(const DeviceCall&)> afterwards_;
  int64_t scratch_bytes_ = 0;
  int64_t packed_bytes_ = 0;
};

}  // namespace tilewise::opencl
