// A tensor is a strided view of memory. Shapes are in ONNX and NumPy order (N, C, H, W) whatever
// the layout: layout is a matter of strides alone.
#pragma once

#include <tilewise/dims.h>
#include <tilewise/error.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace tilewise::detail {
class Buffer;
struct View;
}  // namespace tilewise::detail

#pragma GCC visibility push(default)
namespace tilewise {

enum class DType : uint8_t { boolean, i8, u8, i16, u16, i32, u32, i64, u64, f16, f32, f64, bf16 };

/// The bytes in one element.
int64_t size_of(DType type);

/// The name that NumPy gives the type: "bool", "uint8", "float32" and so on; and "bfloat16".
std::string_view to_string(DType type);

/// The bits of an IEEE half-precision number: the element of an f16 tensor.
struct Half {
  uint16_t bits = 0;
};

/// The upper half of a float's bits: the element of a bf16 tensor.
struct BFloat16 {
  uint16_t bits = 0;
};

/// The element type that the C++ type T stands for.
template <typename T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_same_v<T, Half>) {
    return DType::f16;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return DType::bf16;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::f32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::f64;
  } else if constexpr (std::is_signed_v<T>) {
    static_assert(std::is_integral_v<T>, "not the element type of any tensor");
    return sizeof(T) == 1   ? DType::i8
           : sizeof(T) == 2 ? DType::i16
           : sizeof(T) == 4 ? DType::i32
                            : DType::i64;
  } else {
    static_assert(std::is_integral_v<T>, "not the element type of any tensor");
    return sizeof(T) == 1   ? DType::u8
           : sizeof(T) == 2 ? DType::u16
           : sizeof(T) == 4 ? DType::u32
                            : DType::u64;
  }
}

/// Says that a stored integer q means `scale * (q - zero_point)`. For 8- and 16-bit integers.
struct Quantization {
  float scale = 1;
  int32_t zero_point = 0;

  /// Fixed point, with a scale of 2^-fractional_bits. Throws unless there are 0 to 16 such bits.
  static Quantization fixed_point(int fractional_bits);

  friend bool operator==(const Quantization&, const Quantization&) = default;
};

/// Everything about a tensor but its data.
struct TensorInfo {
  DType type = DType::f32;
  Dims shape{};
  /// In elements, and of any sign. Leave them empty for a dense, row-major tensor.
  Dims strides{};
  std::optional<Quantization> quantization{};

  int rank() const { return shape.size(); }
  /// The number of elements. Throws if a size is negative or the count overflows.
  int64_t elements() const;
  /// Whether the elements lie in row-major order with no gaps.
  bool is_dense() const;

  friend bool operator==(const TensorInfo&, const TensorInfo&) = default;
};

/// As "float32[1,3,224,224]".
std::string to_string(const TensorInfo& info);

/// `info` with axis 1 innermost in memory, which is the layout that convolution works in.
TensorInfo channels_last(TensorInfo info);

/// Where a tensor lies on an OpenCL device.
struct OpenclMemory {
  void* buffer = nullptr;  ///< a cl_mem
  int64_t offset = 0;      ///< in bytes, of the element whose indices are all 0
};

/// A handle: copies and views share their elements, and keep owned memory alive. The elements are
/// in the host's memory, unless a Device or Model::run_on_device() put them elsewhere.
/// Every function throws Error if it is given an impossible description or runs out of memory.
class Tensor {
 public:
  /// A float32 tensor of shape [0].
  Tensor();
  /// Allocates, and leaves the elements uninitialised.
  explicit Tensor(const TensorInfo& info);

  /// Views memory of the caller's, which needs no alignment and no spare bytes. `data` points at
  /// the element whose indices are all 0. The memory must outlive the tensor's use, and the tensor
  /// holds on to `owner` to help with that. The library writes only to tensors given as outputs.
  static Tensor borrow(const TensorInfo& info, const void* data,
                       std::shared_ptr<const void> owner = nullptr);

  /// Copies `values`, which are in row-major order and must fill the shape exactly.
  template <typename T>
  static Tensor from(const Dims& shape, const std::vector<T>& values) {
    Tensor tensor({.type = dtype_of<T>(), .shape = shape});
    tensor.expect_elements(values.size());
    std::copy(values.begin(), values.end(), tensor.data<T>());
    return tensor;
  }

  /// The description, with its strides filled in.
  const TensorInfo& info() const { return info_; }
  DType type() const { return info_.type; }
  const Dims& shape() const { return info_.shape; }
  const Dims& strides() const { return info_.strides; }

  bool is_on_host() const { return buffer_ == nullptr; }
  /// The tensor itself if it is on the host, or else a copy that is. The copy has the same strides,
  /// so the gaps between the elements of a view travel too.
  Tensor to_host() const;
  /// For commands of the caller's own, which must finish before the tensor is used or let go of.
  /// Throws if it is on the host.
  OpenclMemory opencl_memory() const;

  /// The element whose indices are all 0. Throws unless it is on the host.
  void* raw_data() const;
  /// The same, typed. Throws unless T is the element type.
  template <typename T>
  T* data() const {
    expect_type(dtype_of<std::remove_const_t<T>>());
    return static_cast<T*>(raw_data());
  }
  /// The elements in row-major order, whatever the strides. Throws unless T is the element type.
  template <typename T>
  std::vector<T> to_vector() const {
    const Tensor dense = clone();
    const T* first = dense.data<T>();
    return std::vector<T>(first, first + info_.elements());
  }

  /// A view of `start:stop:step` along an axis, by the rules of Python.
  Tensor slice(int axis, int64_t start, int64_t stop, int64_t step = 1) const;
  /// A view whose axis i is this tensor's axis `order[i]`.
  Tensor transpose(const Dims& order) const;
  /// A view with another shape. Throws if the strides allow none: clone() first.
  Tensor reshape(const Dims& shape) const;
  /// A dense, row-major copy on the host that owns its memory.
  Tensor clone() const;

 private:
  friend class detail::Buffer;
  friend Tensor view_of(const Tensor& tensor, const detail::View& view);
  void expect_type(DType type) const;
  void expect_elements(size_t count) const;

  TensorInfo info_;
  std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
  std::shared_ptr<const detail::Buffer> buffer_;  // on a device, in place of those two
  int64_t offset_ = 0;
};

}  // namespace tilewise
#pragma GCC visibility pop
