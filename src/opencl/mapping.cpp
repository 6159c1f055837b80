#include "opencl/mapping.h"

#include "opencl/driver/mapped_buffer.h"

namespace tilewise::opencl {

/// Each mapping is a new buffer of the driver's, whereas a copy goes to a spare one.
bool Mapping::maps(int64_t bytes) const {
  constexpr int64_t fewest_bytes = 256 << 10;
  return device_->limits.mapping != 0 && bytes >= fewest_bytes &&
         bytes + MappedBuffer::most_extra_bytes() <= device_->limits.allocation;
}

std::optional<Tensor> Mapping::map_input(const Tensor& on_host) const {
  const Bytes bytes = bytes_spanned(on_host.info());
  const auto* origin = static_cast<const std::byte*>(on_host.raw_data());
  const std::span elements(origin + bytes.begin, bytes.size);
  // A copy is aligned, so kernels read it in vectors.
  constexpr uintptr_t vector_bytes = 16;
  if (!maps(std::ssize(elements)) ||
      reinterpret_cast<uintptr_t>(elements.data()) % vector_bytes != 0)
    return std::nullopt;
  const auto buffer = MappedBuffer::around(device_->context, elements, Buffer::owner_of(on_host));
  if (!buffer) return std::nullopt;
  return Buffer::tensor(buffer, on_host.info(), origin - buffer->first_page());
}

std::optional<Tensor> Mapping::map_output(const TensorInfo& info) const {
  if (!info.is_dense() || !maps(bytes_of(info))) return std::nullopt;
  const auto buffer = MappedBuffer::allocate(device_->context, bytes_of(info));
  if (!buffer) return std::nullopt;
  return Buffer::tensor(buffer, with_strides(info));
}

Tensor Mapping::unmap_output(const Tensor& tensor) const {
  const Place place = Buffer::place_of(tensor);
  const auto* buffer = dynamic_cast<const MappedBuffer*>(place.buffer);
  if (buffer == nullptr) return tensor;
  buffer->synchronize();
  return Tensor::borrow(tensor.info(), buffer->first_page() + place.offset, buffer->owner());
}

}  // namespace tilewise::opencl
