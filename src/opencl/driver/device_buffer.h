#pragma once

#include "core/buffer.h"
#include "opencl/driver/api.h"

namespace tilewise::opencl {

class Context;

/// One of the driver's buffers. It keeps its context alive.
class DeviceBuffer : public Buffer {
 public:
  /// A number that no other of the driver's buffers has had, and that is not 0. A handle will not
  /// do for that, since a new buffer may have the handle of one that is gone.
  static uint64_t new_serial();
  /// Of a buffer that some context can use, or 0 for null.
  static uint64_t serial_of(const Buffer* buffer) {
    return buffer != nullptr ? static_cast<const DeviceBuffer*>(buffer)->serial_ : 0;
  }

  DeviceBuffer(std::shared_ptr<Context> context, Handle<cl_mem> memory, uint64_t serial)
      : context_(std::move(context)), memory_(std::move(memory)), serial_(serial) {}

  void read(int64_t offset, std::span<std::byte> target) const override;
  void write(int64_t offset, std::span<const std::byte> source) const override;
  void* handle() const override { return memory_.get(); }

  Context& context() const { return *context_; }
  /// Whether the context owns the memory, and will lend it out again.
  virtual bool is_pooled() const { return false; }

 protected:
  /// For a destructor.
  Handle<cl_mem> take_memory() { return std::move(memory_); }

 private:
  std::shared_ptr<Context> context_;
  Handle<cl_mem> memory_;
  uint64_t serial_;
};

}  // namespace tilewise::opencl
