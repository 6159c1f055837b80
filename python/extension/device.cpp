#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <tilewise/device.h>

#include "bindings.h"
#include "gil.h"

namespace tilewise::python {
namespace {

Options make_options(const std::string& device, int threads, const std::string& precision,
                     bool winograd, int64_t memory_limit, bool map_files) {
  return {.device = device,
          .threads = threads,
          .precision = precision_named(precision),
          .winograd = winograd,
          .memory_limit = memory_limit,
          .map_files = map_files};
}

std::vector<Operand> operands(const std::vector<Tensor>& inputs,
                              const std::vector<Tensor>& constants) {
  std::vector<Operand> all;
  all.reserve(inputs.size() + constants.size());
  for (const Tensor& input : inputs) all.emplace_back(input.info());
  for (const Tensor& constant : constants) all.emplace_back(constant);
  return all;
}

TensorInfo row_major_output(const Operator& op, const std::vector<Operand>& inputs) {
  std::vector<TensorInfo> descriptions;
  descriptions.reserve(inputs.size());
  for (const Operand& input : inputs) descriptions.push_back(input.info);
  const Validation checked = validate(op, descriptions);
  if (!checked) throw Error(checked.error);
  TensorInfo output = checked.outputs.front();
  output.strides = {};
  return output;
}

/// The same elements with another quantisation. The result is valid only while `tensor` lives.
Tensor quantized_view(const Device& device, const Tensor& tensor,
                      std::optional<Quantization> quantization) {
  TensorInfo info = tensor.info();
  info.quantization = quantization;
  if (info == tensor.info()) return tensor;
  return tensor.is_on_host() ? Tensor::borrow(info, tensor.raw_data())
                             : device.borrow(info, tensor.opencl_memory());
}

/// On a CPU it copies too, so that the result never shares memory with an array.
Tensor upload(const Device& device, const Tensor& tensor) {
  const Tensor uploaded = device.upload(tensor);
  return uploaded.is_on_host() ? uploaded.clone() : uploaded;
}

/// The result has no quantisation, which the package keeps beside the elements.
Tensor compute(const Device& device, const BoundOperator& op, const std::vector<Tensor>& inputs,
               const std::vector<Tensor>& constants, const std::string& algorithm,
               std::optional<Quantization> quantization, bool stays_on_device) {
  const std::vector<Operand> all = operands(inputs, constants);
  const TensorInfo description = row_major_output(op.value, all);
  const TensorInfo plain{description.type, description.shape};
  Tensor result = stays_on_device ? device.allocate(plain) : Tensor(plain);
  const Tensor output =
      quantized_view(device, result, quantization ? quantization : description.quantization);
  device.configure(op.value, all, {{output.info()}, algorithm}).run(inputs, {output});
  return result;
}

void compute_into(const Device& device, const BoundOperator& op, const std::vector<Tensor>& inputs,
                  const Tensor& output) {
  device.configure(op.value, operands(inputs, {}), {{output.info()}}).run(inputs, {output});
}

}  // namespace

void bind_device(nb::module_& module) {
  nb::class_<DeviceInfo>(module, "DeviceInfo")
      .def_ro("name", &DeviceInfo::name)
      .def_ro("description", &DeviceInfo::description)
      .def_ro("threads", &DeviceInfo::threads)
      .def_ro("variant", &DeviceInfo::variant)
      .def_ro("variants", &DeviceInfo::variants)
      .def_ro("is_gpu", &DeviceInfo::is_gpu);
  module.def("devices", devices, nb::call_guard<WithoutGil>());

  nb::class_<Options>(module, "Options").def(nb::new_(&make_options));
  nb::class_<Device>(module, "Device")
      .def_static(
          "open", [](const Options& options) { return Device::open(options); },
          nb::call_guard<WithoutGil>())
      .def_prop_ro("name", [](const Device& device) { return device.info().name; })
      .def("quantized_view", quantized_view, nb::keep_alive<0, 2>())
      .def("upload", upload, nb::call_guard<WithoutGil>())
      .def("compute", compute, nb::arg("op"), nb::arg("inputs"), nb::arg("constants"),
           nb::arg("algorithm"), nb::arg("quantization").none(), nb::arg("stays_on_device"),
           nb::call_guard<WithoutGil>())
      .def("compute_into", compute_into, nb::call_guard<WithoutGil>());
}

}  // namespace tilewise::python
