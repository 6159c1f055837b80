#pragma once

#include <mutex>

#include "opencl/driver/queue.h"

namespace tilewise::opencl {

/// A kernel object for one launch of a routine. It keeps its arguments, so a run sets only those
/// that differ from the last run's: as a rule, the model's inputs and outputs. It is thread-safe.
class BoundKernel {
 public:
  /// Every kernel takes a struct, and then a buffer and an offset for each of its tensors.
  BoundKernel(const CompiledProgram& program, std::span<const std::byte> parameters, int64_t groups,
              int64_t group_size);

  void launch(Queue& queue, std::span<const Place> tensors);

 private:
  /// By its buffer's serial number, since a new buffer may have the handle of one that is gone.
  using Binding = std::pair<uint64_t, int64_t>;

  void pass(size_t index, const void* value, size_t size);

  Handle<cl_kernel> kernel_;
  int64_t groups_;
  int64_t group_size_;
  std::mutex mutex_;
  std::vector<std::optional<Binding>> bindings_;
};

}  // namespace tilewise::opencl
