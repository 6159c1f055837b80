// Buffers over the host's own memory (CL_MEM_USE_HOST_PTR). They span whole pages, because drivers
// quietly copy any others.
#pragma once

#include "opencl/driver/device_buffer.h"

namespace tilewise::opencl {

class MappedBuffer final : public DeviceBuffer {
 public:
  /// For kernels to read: the pages around those bytes, which `owner` keeps. Null if the driver
  /// refuses, or if another buffer has some of the pages, which OpenCL leaves undefined.
  static std::shared_ptr<const MappedBuffer> around(std::shared_ptr<Context> context,
                                                    std::span<const std::byte> bytes,
                                                    std::shared_ptr<const void> owner);
  /// For kernels to write: new pages, which count towards the MemoryLimit. Null if the driver
  /// refuses.
  static std::shared_ptr<const MappedBuffer> allocate(std::shared_ptr<Context> context,
                                                      int64_t bytes);
  /// The most that either takes beyond the bytes that it is asked for.
  static int64_t most_extra_bytes();

  MappedBuffer(std::shared_ptr<Context> context, Handle<cl_mem> memory, std::span<std::byte> pages,
               std::shared_ptr<const void> owner);
  MappedBuffer(const MappedBuffer&) = delete;
  MappedBuffer& operator=(const MappedBuffer&) = delete;
  ~MappedBuffer() override;

  std::byte* first_page() const { return pages_.data(); }
  const std::shared_ptr<const void>& owner() const { return owner_; }
  /// Lets the host see what finished kernels have written.
  void synchronize() const;

 private:
  static std::shared_ptr<const MappedBuffer> over(std::shared_ptr<Context> context,
                                                  std::span<std::byte> pages, cl_mem_flags access,
                                                  std::shared_ptr<const void> owner);

  std::span<std::byte> pages_;
  std::shared_ptr<const void> owner_;
};

}  // namespace tilewise::opencl
