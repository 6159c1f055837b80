// Tensors and NumPy arrays as views of each other: nothing is copied in either direction.
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <tilewise/tensor.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "bindings.h"
#include "gil.h"

namespace tilewise::python {
namespace {

using Array = nb::ndarray<nb::ro, nb::device::cpu>;

struct ElementType {
  DType ours;
  nb::dlpack::dtype theirs;
};

template <typename T>
constexpr ElementType element_type{dtype_of<T>(), nb::dtype<T>()};

constexpr nb::dlpack::dtype float16{static_cast<uint8_t>(nb::dlpack::dtype_code::Float), 16, 1};
constexpr nb::dlpack::dtype bfloat16{static_cast<uint8_t>(nb::dlpack::dtype_code::Bfloat), 16, 1};

constexpr std::array element_types{
    element_type<bool>,
    element_type<int8_t>,
    element_type<uint8_t>,
    element_type<int16_t>,
    element_type<uint16_t>,
    element_type<int32_t>,
    element_type<uint32_t>,
    element_type<int64_t>,
    element_type<uint64_t>,
    element_type<float>,
    element_type<double>,
    ElementType{DType::f16, float16},
    ElementType{DType::bf16, bfloat16},
};

template <typename Field>
ElementType find_type(Field ElementType::*field, Field wanted) {
  for (const ElementType& type : element_types) {
    if (type.*field == wanted) return type;
  }
  throw Error("the element type is not supported");
}

Tensor view_as(const Array& array, DType type, std::optional<Quantization> quantization) {
  const TensorInfo info{
      .type = type,
      .shape = Dims(std::span(array.shape_ptr(), array.ndim())),
      .strides = Dims(std::span(array.stride_ptr(), array.ndim())),
      .quantization = quantization,
  };
  return Tensor::borrow(info, array.data(), std::make_shared<Array>(array));
}

Tensor view_array(const Array& array, std::optional<Quantization> quantization) {
  return view_as(array, find_type(&ElementType::theirs, array.dtype()).ours, quantization);
}

// NumPy has no bfloat16 of its own, so such arrays cross as their bits, in uint16.

Tensor view_bfloat16_bits(const Array& bits) {
  if (bits.dtype() != nb::dtype<uint16_t>()) throw Error("the bits must be uint16");
  return view_as(bits, DType::bf16, std::nullopt);
}

nb::ndarray<nb::numpy> view_tensor(const Tensor& tensor) {
  const nb::capsule owner(new Tensor(tensor),
                          [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const DType stored = tensor.type() == DType::bf16 ? DType::u16 : tensor.type();
  const nb::dlpack::dtype type = find_type(&ElementType::ours, stored).theirs;
  return {tensor.raw_data(), shape.size(), shape.data(), owner, tensor.strides().begin(), type};
}

nb::object to_numpy(const Tensor& tensor) {
  nb::object array = nb::cast(view_tensor(tensor));
  if (tensor.type() != DType::bf16) return array;
  return array.attr("view")(nb::module_::import_("tilewise._bfloat16").attr("dtype")());
}

/// DLPack has a flag for read-only from 1.0 on. Before that, such a producer refuses to export.
bool lends_for_writing(nb::handle producer) {
  nb::ndarray<> writable;
  return nb::try_cast(producer, writable, /*convert=*/false);
}

std::vector<int64_t> shape_of(const Tensor& tensor) {
  return {tensor.shape().begin(), tensor.shape().end()};
}

Tensor transpose(const Tensor& tensor, const std::vector<int64_t>& order) {
  return tensor.transpose(Dims(order));
}

Tensor reshape(const Tensor& tensor, const std::vector<int64_t>& shape) {
  return tensor.reshape(Dims(shape));
}

}  // namespace

void bind_tensor(nb::module_& module) {
  module.attr("MAX_RANK") = max_rank;
  module.def("lends_for_writing", lends_for_writing);
  nb::class_<Quantization>(module, "Quantization")
      .def(nb::init<float, int32_t>())
      .def_static("fixed_point", &Quantization::fixed_point)
      .def_ro("scale", &Quantization::scale);
  nb::class_<Tensor>(module, "Tensor")
      .def_static("view", view_array, nb::arg("array"), nb::arg("quantization") = nb::none())
      .def_static("view_bfloat16_bits", view_bfloat16_bits)
      .def_prop_ro("shape", shape_of)
      .def_prop_ro("type", [](const Tensor& tensor) { return to_string(tensor.type()); })
      .def("slice", &Tensor::slice)
      .def("transpose", transpose)
      .def("reshape", reshape)
      .def("clone", &Tensor::clone, nb::call_guard<WithoutGil>())
      .def("numpy", to_numpy);
}

}  // namespace tilewise::python
