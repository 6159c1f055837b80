#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <tilewise/device.h>

#include "bindings.h"

namespace tilewise::python {
namespace {

Options make_options(const std::string& device, int threads, bool half_precision, bool winograd) {
  return {device, threads, half_precision ? Precision::f16 : Precision::f32, winograd};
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

Tensor compute(const Device& device, const BoundOperator& op, const std::vector<Tensor>& inputs,
               const std::vector<Tensor>& constants, const std::string& algorithm,
               std::optional<Quantization> quantization) {
  const std::vector<Operand> all = operands(inputs, constants);
  TensorInfo description = row_major_output(op.value, all);
  if (quantization) description.quantization = quantization;
  Tensor output(description);
  device.configure(op.value, all, {{output.info()}, algorithm}).run(inputs, {output});
  return output;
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
      .def_ro("variants", &DeviceInfo::variants);
  module.def("devices", devices);

  nb::class_<Options>(module, "Options").def(nb::new_(&make_options));
  nb::class_<Device>(module, "Device")
      .def_static("open", nb::overload_cast<const Options&>(Device::open))
      .def("compute", compute, nb::arg("op"), nb::arg("inputs"), nb::arg("constants") = nb::tuple(),
           nb::arg("algorithm") = "", nb::arg("quantization") = nb::none(),
           nb::call_guard<nb::gil_scoped_release>())
      .def("compute_into", compute_into, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace tilewise::python
