#include "opencl/driver/queue.h"

#include <algorithm>
#include <utility>

#include "opencl/driver/device_buffer.h"

namespace tilewise::opencl {
namespace {

/// A command buffer would keep any other buffer allocated after its owner has let go of it.
bool may_be_recorded(const Place& tensor) {
  return tensor.buffer == nullptr || static_cast<const DeviceBuffer*>(tensor.buffer)->is_pooled();
}

}  // namespace

BoundKernel& Queue::next_kernel(const CompiledProgram& program) {
  constexpr size_t most_kernels = 256;
  Rotation& rotation = kernels_[&program];
  if (std::exchange(rotation.loan, loan_) != loan_) rotation.next = 0;
  if (rotation.next == rotation.kernels.size()) {
    if (rotation.next == 0 || (expects_repeats_ && rotation.next < most_kernels)) {
      rotation.kernels.emplace_back(program);
    } else {
      rotation.next = 0;
    }
  }
  return rotation.kernels[rotation.next++];
}

void Queue::launch(const CompiledProgram& program, std::span<const std::byte> parameters,
                   std::span<const Place> tensors, int64_t groups, int64_t group_size) {
  if (command_buffers_ != nullptr && expects_repeats_ && !timed_ &&
      std::ranges::all_of(tensors, may_be_recorded)) {
    held_back_.push_back({&program,
                          {parameters.begin(), parameters.end()},
                          {tensors.begin(), tensors.end()},
                          groups,
                          group_size});
    // Each recorded launch has a kernel object of its own, and the device idles until they go.
    constexpr size_t most_held_back = 512;
    if (held_back_.size() == most_held_back) enqueue_held_back();
    return;
  }
  enqueue_held_back();
  enqueue(program, parameters, tensors, groups, group_size);
}

void Queue::enqueue_held_back() {
  if (held_back_.empty()) return;
  const std::vector<Dispatch> dispatches = std::exchange(held_back_, {});
  busy_ = true;
  if (replays_.replay(*command_buffers_, handle(), dispatches)) return;
  for (const Dispatch& each : dispatches)
    enqueue(*each.program, each.parameters, each.tensors, each.groups, each.group_size);
}

void Queue::enqueue(const CompiledProgram& program, std::span<const std::byte> parameters,
                    std::span<const Place> tensors, int64_t groups, int64_t group_size) {
  cl_kernel kernel = next_kernel(program).bind(parameters, tensors);
  if (timed_ && events_.empty()) first_launch_ = std::chrono::steady_clock::now();
  const size_t local = group_size;
  const size_t global = groups * group_size;
  cl_event event = nullptr;
  busy_ = true;
  check(api().clEnqueueNDRangeKernel(handle(), kernel, 1, nullptr, &global, &local, 0, nullptr,
                                     timed_ ? &event : nullptr),
        "launch a kernel");
  if (timed_) events_.emplace_back(event);
}

void Queue::finish() {
  enqueue_held_back();
  if (std::exchange(busy_, false)) check(api().clFinish(handle()), "finish its kernels");
  replays_.trim();
}

std::vector<Stream::Interval> Queue::intervals() const {
  const auto time_of = [](const Handle<cl_event>& event, cl_profiling_info moment) {
    return std::chrono::nanoseconds(
        query<cl_ulong>(api().clGetEventProfilingInfo, event.get(), moment));
  };
  std::vector<Interval> result;
  for (const Handle<cl_event>& event : events_) {
    // The two clocks meet where the first kernel was queued.
    const auto origin = time_of(events_[0], CL_PROFILING_COMMAND_QUEUED);
    const auto start = time_of(event, CL_PROFILING_COMMAND_START);
    const std::chrono::duration<double> length = time_of(event, CL_PROFILING_COMMAND_END) - start;
    result.push_back({first_launch_ + (start - origin), length.count()});
  }
  return result;
}

void Queue::reset() noexcept {
  if (std::exchange(busy_, false)) api().clFinish(handle());
  events_.clear();
  held_back_.clear();
  command_buffers_ = nullptr;
  expects_repeats_ = false;
  ++loan_;
}

}  // namespace tilewise::opencl
