#include <tilewise/tensor.h>

#include <cmath>

#include "core/buffer.h"
#include "core/copy_elements.h"
#include "core/fail.h"
#include "core/memory.h"
#include "core/strides.h"

namespace tilewise {

Quantization Quantization::fixed_point(int fractional_bits) {
  require(fractional_bits >= 0 && fractional_bits <= 16,
          "a fixed-point number has 0 to 16 fractional bits, not {}", fractional_bits);
  return {.scale = std::ldexp(1.0F, -fractional_bits)};
}

int64_t TensorInfo::elements() const {
  // The limit leaves room to turn any count into bytes. It holds for the other axes of an empty
  // tensor too, so that its strides cannot overflow.
  constexpr int64_t limit = int64_t{1} << 56;
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size <= 0) [[unlikely]] {
      require(size == 0, "the shape {} has a negative size", shape);
      empty = true;
    } else if (__builtin_mul_overflow(count, size, &count)) {
      count = INT64_MAX;
    }
  }
  require(count <= limit, "the shape {} has too many elements", shape);
  return empty ? 0 : count;
}

bool TensorInfo::is_dense() const {
  if (strides.empty() || elements() == 0) return true;
  int64_t stride = 1;
  for (int axis = rank() - 1; axis >= 0; stride *= shape[axis--]) {
    if (shape[axis] > 1 && strides[axis] != stride) return false;
  }
  return true;
}

std::string to_string(const TensorInfo& info) { return formatted("{}{}", info.type, info.shape); }

TensorInfo channels_last(TensorInfo info) {
  return with_innermost(info, normalize_axis(1, info.rank()));
}

Tensor::Tensor() : info_{.shape = {0}, .strides = {1}} {}

Tensor::Tensor(const TensorInfo& info) : info_(with_strides(info)) {
  const Footprint footprint = footprint_of(info_);
  std::shared_ptr<std::byte> memory = allocate(footprint.size() * size_of(type()));
  data_ = memory.get() - footprint.begin * size_of(type());
  owner_ = std::move(memory);
}

Tensor Tensor::borrow(const TensorInfo& info, const void* data, std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.info_ = with_strides(info);
  require(data != nullptr || info.elements() == 0, "cannot borrow {} from a null pointer", info);
  tensor.data_ = static_cast<std::byte*>(const_cast<void*>(data));
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::to_host() const {
  if (is_on_host()) return *this;
  Tensor copy(info_);
  const Bytes bytes = bytes_spanned(info_);
  buffer_->read(offset_ + bytes.begin, {copy.data_ + bytes.begin, bytes.size});
  return copy;
}

OpenclMemory Tensor::opencl_memory() const {
  require(!is_on_host(), "the tensor is on the host: upload it first");
  return {buffer_->handle(), offset_};
}

void* Tensor::raw_data() const {
  require(is_on_host(), "the tensor is on a device: take to_host() of it first");
  return data_;
}

Tensor Tensor::slice(int axis, int64_t start, int64_t stop, int64_t step) const {
  return view_of(*this, sliced(info_, axis, start, stop, step));
}

Tensor Tensor::transpose(const Dims& order) const {
  return view_of(*this, {transposed(info_, order)});
}

Tensor Tensor::reshape(const Dims& shape) const {
  const std::optional<TensorInfo> info = reshaped(info_, shape);
  if (!info) fail("{} with strides {} has no view of shape {}: clone it", info_, strides(), shape);
  return view_of(*this, {*info});
}

Tensor Tensor::clone() const {
  if (!is_on_host() && info_.is_dense()) return to_host();
  Tensor copy(dense(info_));
  copy_elements(info_, to_host().data_, copy.info_, copy.data_);
  return copy;
}

Tensor view_of(const Tensor& tensor, const View& view) {
  Tensor result = tensor;
  result.info_ = view.info;
  const int64_t bytes = view.info.elements() > 0 ? view.offset * size_of(tensor.type()) : 0;
  if (tensor.is_on_host()) {
    result.data_ += bytes;
  } else {
    result.offset_ += bytes;
  }
  return result;
}

void Tensor::expect_type(DType type) const {
  require(type == info_.type, "the tensor holds {}, not {}", info_.type, type);
}

void Tensor::expect_elements(size_t count) const {
  require(static_cast<int64_t>(count) == info_.elements(), "the shape {} needs {} values, not {}",
          shape(), info_.elements(), count);
}

}  // namespace tilewise
