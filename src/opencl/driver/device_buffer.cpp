#include "opencl/driver/device_buffer.h"

#include <atomic>

#include "opencl/driver/context.h"

namespace tilewise::opencl {

uint64_t DeviceBuffer::new_serial() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

void DeviceBuffer::read(int64_t offset, std::span<std::byte> target) const {
  if (target.empty()) return;
  check(api().clEnqueueReadBuffer(context_->queue()->handle(), memory_.get(), CL_TRUE, offset,
                                  target.size(), target.data(), 0, nullptr, nullptr),
        "download a tensor");
}

void DeviceBuffer::write(int64_t offset, std::span<const std::byte> source) const {
  if (source.empty()) return;
  // A blocking write may return once the source is staged, which is too soon for other queues.
  const std::shared_ptr<Queue> queue = context_->queue();
  check(api().clEnqueueWriteBuffer(queue->handle(), memory_.get(), CL_TRUE, offset, source.size(),
                                   source.data(), 0, nullptr, nullptr),
        "upload a tensor");
  check(api().clFinish(queue->handle()), "upload a tensor");
}

}  // namespace tilewise::opencl
