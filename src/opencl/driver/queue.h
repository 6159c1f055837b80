#pragma once

#include <deque>
#include <unordered_map>

#include "backend/accelerator.h"
#include "opencl/driver/replay_cache.h"

namespace tilewise::opencl {

class Queue final : public Stream {
 public:
  Queue(Handle<cl_command_queue> handle, bool timed) : handle_(std::move(handle)), timed_(timed) {}

  cl_command_queue handle() const { return handle_.get(); }
  bool is_timed() const { return timed_; }

  /// For this loan. Launches that are expected to repeat then wait until finish(), to go together.
  void use_command_buffers(const CommandBufferApi& functions) { command_buffers_ = &functions; }

  /// Every kernel takes a struct, and then a buffer and an offset for each of its tensors.
  void launch(const CompiledProgram& program, std::span<const std::byte> parameters,
              std::span<const Place> tensors, int64_t groups, int64_t group_size);

  void finish() override;
  void expect_repeats() override { expects_repeats_ = true; }
  std::vector<Interval> intervals() const override;

  void release_kernels() { kernels_.clear(); }
  void release_command_buffers() { replays_.clear(); }
  /// Waits if it must, whatever fails, and forgets its times and the launches that it held back.
  void reset() noexcept;

 private:
  /// The kernel objects of one program, which its launches take in turn. There is one until a run
  /// repeats. From then on each of that run's launches finds its own arguments in place.
  struct Rotation {
    std::deque<BoundKernel> kernels;
    size_t next = 0;
    uint64_t loan = 0;  ///< in which it was last used
  };

  BoundKernel& next_kernel(const CompiledProgram& program);
  void enqueue(const CompiledProgram& program, std::span<const std::byte> parameters,
               std::span<const Place> tensors, int64_t groups, int64_t group_size);
  void enqueue_held_back();

  Handle<cl_command_queue> handle_;
  bool timed_;
  bool busy_ = false;
  bool expects_repeats_ = false;
  uint64_t loan_ = 0;
  std::unordered_map<const CompiledProgram*, Rotation> kernels_;
  const CommandBufferApi* command_buffers_ = nullptr;
  std::vector<Dispatch> held_back_;
  ReplayCache replays_;
  std::vector<Handle<cl_event>> events_;
  std::chrono::steady_clock::time_point first_launch_;
};

}  // namespace tilewise::opencl
