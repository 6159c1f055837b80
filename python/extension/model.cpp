#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <tilewise/model.h>

#include "bindings.h"
#include "gil.h"

namespace tilewise::python {
namespace {

nb::object size_or_name(const Extent& extent) {
  if (extent.size) return nb::int_(*extent.size);
  if (extent.name.empty()) return nb::none();
  return to_str(extent.name);
}

nb::object port_shape(const Port& port) {
  if (!port.shape) return nb::none();
  nb::list shape;
  for (const Extent& extent : *port.shape) shape.append(size_or_name(extent));
  return shape;
}

std::span<const std::byte> span_of(const nb::bytes& bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

nb::bytes bytes_of(std::span<const std::byte> span) { return nb::bytes(span.data(), span.size()); }

Model load(const nb::bytes& path, Options options, bool map_files) {
  options.map_files = map_files;
  const std::string_view text(path.c_str(), path.size());
  const WithoutGil released;
  return Model::load(text, options);
}

/// The name and the contents of each file. A name need not be valid UTF-8.
using ExternalData = std::vector<std::pair<nb::bytes, nb::bytes>>;

Model from_files(const nb::bytes& onnx, const ExternalData& external_data, const Options& options) {
  ModelFiles files{.onnx = span_of(onnx)};
  for (const auto& [name, contents] : external_data) {
    files.external_data[{name.c_str(), name.size()}] = span_of(contents);
  }
  const WithoutGil released;
  return Model::from_files(files, options);
}

std::pair<nb::bytes, ExternalData> files_of(const Model& model) {
  const ModelFiles files = model.files();
  ExternalData external_data;
  for (const auto& [name, contents] : files.external_data) {
    external_data.emplace_back(nb::bytes(name.data(), name.size()), bytes_of(contents));
  }
  return {bytes_of(files.onnx), external_data};
}

/// It can take minutes, so Ctrl-C is heard between steps.
void tune(const Model& model, const Inputs& inputs) {
  WithoutGil released;
  model.tune(inputs, [&](int64_t /*done*/, int64_t /*total*/) { released.check_signals(); });
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::class_<Port>(module, "Port")
      .def_prop_ro("name", [](const Port& port) { return to_str(port.name); })
      .def_prop_ro("type", [](const Port& port) { return port.type ? to_string(*port.type) : ""; })
      .def_prop_ro("shape", port_shape);
  nb::class_<Model>(module, "Model")
      .def_static("load", load)
      .def_static("from_files", from_files)
      .def("files", files_of)
      .def("inputs", &Model::inputs, nb::rv_policy::copy)
      .def("outputs", &Model::outputs, nb::rv_policy::copy)
      .def_prop_ro("device", [](const Model& model) { return model.device().name; })
      .def("run", &Model::run, nb::call_guard<WithoutGil>())
      .def("run_on_device", &Model::run_on_device, nb::call_guard<WithoutGil>())
      .def("tune", tune);
}

}  // namespace tilewise::python
