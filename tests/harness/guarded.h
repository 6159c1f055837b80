#pragma once

#include "backend/accelerator.h"

namespace tilewise::test {

/// A tensor in poisoned memory, which reads as NaN. It ends where a page that cannot be touched
/// begins, so that reading past it faults.
class Guarded {
 public:
  /// With an alignment, its first byte has that, and it ends that much sooner at most.
  explicit Guarded(const TensorInfo& info, int64_t alignment = 1);
  /// With the elements of `source`.
  Guarded(const TensorInfo& info, const Tensor& source);

  const Tensor& tensor() const { return tensor_; }
  std::byte* address() const { return static_cast<std::byte*>(tensor_.raw_data()); }

  /// The tensor in a device's copy of the memory, which goes on with `margin` bytes of poison.
  Tensor upload(const Accelerator& device, int64_t margin = 256) const;
  /// Takes that copy back. False if its margin is no longer poison.
  bool download(const Tensor& copy, int64_t margin = 256) const;

  /// Whether all but the elements, the gaps between them too, is still poison. It erases them.
  bool is_intact() const;

 private:
  std::span<std::byte> memory_;
  Tensor tensor_;
};

}  // namespace tilewise::test
