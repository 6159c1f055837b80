#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <tilewise/model.h>

#include <chrono>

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

Model load(const nb::bytes& path, const Device& device) {
  const std::string_view text(path.c_str(), path.size());
  const WithoutGil released;
  return Model::load(text, device);
}

/// The name and the contents of each file. A name need not be valid UTF-8.
using ExternalData = std::vector<std::pair<nb::bytes, nb::bytes>>;

Model from_files(const nb::bytes& onnx, const ExternalData& external_data, const Device& device) {
  ModelFiles files{.onnx = span_of(onnx)};
  for (const auto& [name, contents] : external_data) {
    files.external_data[{name.c_str(), name.size()}] = span_of(contents);
  }
  const WithoutGil released;
  return Model::from_files(files, device);
}

std::pair<nb::bytes, ExternalData> files_of(const Model& model) {
  const ModelFiles files = model.files();
  ExternalData external_data;
  for (const auto& [name, contents] : files.external_data) {
    external_data.emplace_back(nb::bytes(name.data(), name.size()), bytes_of(contents));
  }
  return {bytes_of(files.onnx), external_data};
}

nb::dict metadata_of(const Model& model) {
  nb::dict metadata;
  for (const auto& [key, value] : model.metadata()) metadata[to_str(key)] = to_str(value);
  return metadata;
}

nb::dict description_of(const Model& model) {
  const ModelDescription& description = model.description();
  nb::dict fields;
  fields["producer_name"] = to_str(description.producer_name);
  fields["domain"] = to_str(description.domain);
  fields["model_version"] = description.model_version;
  fields["doc_string"] = to_str(description.doc_string);
  fields["graph_name"] = to_str(description.graph_name);
  fields["graph_doc_string"] = to_str(description.graph_doc_string);
  return fields;
}

/// Takes the GIL now and then during a run, to hear of signals and of a cancellation.
class Interruptions {
 public:
  /// `is_cancelled` is None, or a function. The caller holds the GIL.
  explicit Interruptions(nb::handle is_cancelled) : is_cancelled_(is_cancelled), has_been_(ask()) {}

  bool poll(WithoutGil& released) {
    const Clock::time_point now = Clock::now();
    if (has_been_ || now < next_poll_) return has_been_;
    released.with_gil([&] { has_been_ = ask(); });
    // Where other threads keep the GIL busy, waiting for it must stay a small share of the time.
    next_poll_ = now + std::clamp<Clock::duration>(32 * (Clock::now() - now), period, 25 * period);
    return has_been_;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds period{10};

  bool ask() const {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    return !is_cancelled_.is_none() && nb::bool_(is_cancelled_());
  }

  nb::handle is_cancelled_;
  bool has_been_;
  Clock::time_point next_poll_ = Clock::now() + period;
};

std::vector<Tensor> run(const Model& model, const Inputs& inputs,
                        const std::vector<size_t>& outputs, const std::map<size_t, Tensor>& into,
                        nb::handle is_cancelled, bool hears_signals, bool stays_on_device) {
  RunOptions options;
  for (const size_t index : outputs) options.outputs.push_back(model.outputs().at(index).name);
  for (const auto& [index, tensor] : into) options.into[model.outputs().at(index).name] = tensor;
  Interruptions interruptions(is_cancelled);
  WithoutGil released;
  if (hears_signals || !is_cancelled.is_none())
    options.is_cancelled = [&] { return interruptions.poll(released); };
  return stays_on_device ? model.run_on_device(inputs, options) : model.run(inputs, options);
}

Model with_state(const Model& model, const std::map<size_t, std::string>& carried) {
  std::map<std::string, std::string> by_name;
  for (const auto& [index, input] : carried) by_name[model.outputs().at(index).name] = input;
  return model.with_state(by_name);
}

/// It can take minutes, so Ctrl-C is heard between steps.
void tune(const Model& model, const Inputs& inputs) {
  WithoutGil released;
  model.tune(inputs, [&](int64_t /*done*/, int64_t /*total*/) {
    released.with_gil([] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    });
  });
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
      .def("optional_inputs", &Model::optional_inputs, nb::rv_policy::copy)
      .def("outputs", &Model::outputs, nb::rv_policy::copy)
      .def_prop_ro("device", [](const Model& model) { return model.device().name; })
      .def_prop_ro("metadata", metadata_of)
      .def_prop_ro("description", description_of)
      .def("run", run, nb::arg("inputs"), nb::arg("outputs"), nb::arg("into"),
           nb::arg("is_cancelled").none(), nb::arg("hears_signals"), nb::arg("stays_on_device"))
      .def("with_state", with_state)
      .def("tune", tune);
}

}  // namespace tilewise::python
