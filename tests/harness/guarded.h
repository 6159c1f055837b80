#pragma once

#include <tilewise/tensor.h>

namespace tilewise::test {

/// A tensor in poisoned memory, which reads as NaN. It ends where a page that cannot be touched
/// begins, so that reading past it faults.
class Guarded {
 public:
  explicit Guarded(const TensorInfo& info);
  /// With the elements of `source`.
  Guarded(const TensorInfo& info, const Tensor& source);

  const Tensor& tensor() const { return tensor_; }
  std::byte* address() const { return static_cast<std::byte*>(tensor_.raw_data()); }

  /// Whether all but the elements, the gaps between them too, is still poison. It erases them.
  bool is_intact() const;

 private:
  std::span<std::byte> memory_;
  Tensor tensor_;
};

}  // namespace tilewise::test
