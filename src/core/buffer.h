// Memory on an accelerator, and the tensors that lie in it.
#pragma once

#include <tilewise/tensor.h>

#include <span>

#include "core/strides.h"

namespace tilewise {

using detail::Buffer;

/// What an address is to the host.
struct Place {
  const Buffer* buffer = nullptr;
  int64_t offset = 0;  ///< in bytes

  Place operator+(int64_t bytes) const { return {buffer, offset + bytes}; }
};

class detail::Buffer {
 public:
  virtual ~Buffer() = default;

  // Both return when they are done.
  virtual void read(int64_t offset, std::span<std::byte> target) const = 0;
  virtual void write(int64_t offset, std::span<const std::byte> source) const = 0;

  /// What the driver knows it by.
  virtual void* handle() const = 0;

  /// `info` needs its strides, and `offset` is that of the element whose indices are all 0.
  static Tensor tensor(std::shared_ptr<const Buffer> buffer, const TensorInfo& info,
                       int64_t offset) {
    Tensor tensor;
    tensor.info_ = info;
    tensor.buffer_ = std::move(buffer);
    tensor.offset_ = offset;
    return tensor;
  }

  /// The same for a buffer that begins with the lowest byte that the tensor spans.
  static Tensor tensor(std::shared_ptr<const Buffer> buffer, const TensorInfo& info) {
    return tensor(std::move(buffer), info, -bytes_spanned(info).begin);
  }

  /// Its buffer is null for a tensor on the host.
  static Place place_of(const Tensor& tensor) { return {tensor.buffer_.get(), tensor.offset_}; }

  /// What keeps a tensor's elements alive, on either side.
  static std::shared_ptr<const void> owner_of(const Tensor& tensor) {
    return tensor.is_on_host() ? tensor.owner_ : tensor.buffer_;
  }
};

}  // namespace tilewise
