#pragma once

#include "backend/backend.h"

namespace tilewise {

/// The faults of one run, on an accelerator. They begin as zeros.
class FaultBuffer {
 public:
  FaultBuffer() = default;
  FaultBuffer(const Accelerator& accelerator, int64_t count)
      : buffer_(accelerator.allocate(count * fault_bytes)), count_(count) {
    const std::vector<DeviceFault> none(count);
    buffer_->write(0, std::as_bytes(std::span(none)));
  }

  int64_t count() const { return buffer_ ? count_ : 0; }
  Place place(int64_t index) const { return {buffer_.get(), index * fault_bytes}; }

  /// The kernels must have finished.
  std::vector<DeviceFault> read() const {
    std::vector<DeviceFault> faults(count());
    if (buffer_) buffer_->read(0, std::as_writable_bytes(std::span(faults)));
    return faults;
  }

 private:
  static constexpr int64_t fault_bytes = sizeof(DeviceFault);

  std::shared_ptr<const Buffer> buffer_;
  int64_t count_ = 0;
};

}  // namespace tilewise
