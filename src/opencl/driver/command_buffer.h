// cl_khr_command_buffer, which records launches once and replays them with one call. Its revisions
// before 1.0 were provisional, and headers differ or hide it. So the five functions that are needed
// are declared here, and are taken only from revisions 0.9 and 1.x, which have these signatures.
#pragma once

#include <deque>
#include <optional>

#include "opencl/driver/bound_kernel.h"

namespace tilewise::opencl {

struct CommandBufferApi {
  /// Nothing, unless the device has such a revision, and can record for an ordinary queue.
  static std::optional<CommandBufferApi> of(cl_device_id device);

  void* (*create)(cl_uint queue_count, const cl_command_queue* queues, const cl_ulong* properties,
                  cl_int* status);
  cl_int (*add_kernel)(void* buffer, cl_command_queue queue, const cl_ulong* properties,
                       cl_kernel kernel, cl_uint dimensions, const size_t* offset,
                       const size_t* global_size, const size_t* local_size, cl_uint wait_count,
                       const cl_uint* waits, cl_uint* sync_point, void** mutable_handle);
  cl_int (*finalize)(void* buffer);
  cl_int (*enqueue)(cl_uint queue_count, cl_command_queue* queues, void* buffer, cl_uint wait_count,
                    const cl_event* waits, cl_event* event);
  cl_int (*release)(void* buffer);
};

/// One launch of a kernel, with its arguments.
struct Dispatch {
  const CompiledProgram* program;
  std::vector<std::byte> parameters;
  std::vector<Place> tensors;
  int64_t groups;
  int64_t group_size;
};

/// The driver keeps the buffers of its launches allocated for as long as it lives.
class CommandBuffer {
 public:
  /// Records the launches, to run in their order. Throws if the driver refuses.
  CommandBuffer(const CommandBufferApi& functions, cl_command_queue queue,
                std::span<const Dispatch> dispatches);

  /// Onto the queue that it was recorded for. False if the driver refuses, as it may while the
  /// last replay counts as pending.
  bool enqueue() const;

 private:
  struct Release {
    cl_int (*release)(void*);
    void operator()(void* buffer) const {
      if (may_release()) release(buffer);
    }
  };

  decltype(CommandBufferApi::enqueue) enqueue_;
  /// One for each launch, so that it does not matter when a driver reads their arguments.
  std::deque<BoundKernel> kernels_;
  std::unique_ptr<void, Release> handle_;
};

}  // namespace tilewise::opencl
