// A routine on OpenCL is a list of kernel launches, with all worked out but the tensors' buffers.
// It is mere data: the kernel objects belong to the queue that runs it.
#pragma once

#include "opencl/gpu.h"

namespace tilewise::opencl {

/// A tensor that a kernel takes, by where a run will find it.
struct Slot {
  enum class Kind : uint8_t { none, input, output, scratch, held, overflow_flag, fault };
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
  /// Says that the launches to come need nothing that is in scratch memory now.
  void reuse_scratch() { scratch_in_use_ = 0; }
  /// A copy of a tensor on the host, with its strides.
  Slot upload(const Tensor& tensor) const;
  /// The same for a table, which routines with an equal one share. An empty one has no slot.
  template <typename Values>
  Slot table(const Values& values) const {
    const std::span bytes = std::as_bytes(std::span(values));
    return bytes.empty() ? Slot{} : Slot::held(gpu_->context->table(bytes), DType::u8);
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
    const std::span<const std::byte> bytes = std::as_bytes(std::span(&parameters, 1));
    add_launch(spec, bytes, std::move(tensors), groups, group_size);
  }

  /// Makes the last launch happen `count` times. Its parameters must begin with an int, which is
  /// the number of the repetition.
  void repeat_last(int64_t count);

  /// The DeviceFault that a kernel may raise. `explain` throws the Error for its value.
  Slot fault(std::function<void(int64_t)> explain);

  Routine routine() &&;
  /// For launches on held tensors alone. It waits for them.
  void run_now() &&;

 private:
  struct Launch {
    const CompiledProgram* program;
    std::vector<std::byte> parameters;
    std::vector<Slot> tensors;
    int64_t groups;
    int64_t group_size;
    int repetitions = 1;

    void enqueue(const DeviceCall& call) const;
  };

  void add_launch(const KernelSpec& spec, std::span<const std::byte> parameters,
                  std::vector<Slot> tensors, int64_t groups, int64_t group_size);
  static bool reports_overflow(const KernelSpec& spec);

  const Gpu* gpu_;
  int64_t group_size_;
  const Request* request_;
  std::vector<Launch> launches_;
  std::function<void(int64_t)> explain_fault_;
  int64_t scratch_in_use_ = 0;
  int64_t scratch_bytes_ = 0;
};

}  // namespace tilewise::opencl
