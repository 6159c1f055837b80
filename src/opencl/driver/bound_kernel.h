#pragma once

#include "core/buffer.h"
#include "opencl/driver/programs.h"

namespace tilewise::opencl {

/// A kernel object that remembers its arguments, so that a launch sets only those that differ from
/// the last launch's. It is for one thread at a time.
class BoundKernel {
 public:
  explicit BoundKernel(const CompiledProgram& program);

  /// Gives the kernel, ready to be enqueued.
  cl_kernel bind(std::span<const std::byte> parameters, std::span<const Place> tensors);

 private:
  struct Binding {
    std::optional<uint64_t> serial;  ///< of its buffer
    std::optional<int64_t> offset;
  };

  void pass(size_t index, const void* value, size_t size);

  Handle<cl_kernel> kernel_;
  std::vector<std::byte> parameters_;
  std::vector<Binding> bindings_;
};

}  // namespace tilewise::opencl
