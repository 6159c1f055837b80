#include "onnx/import.h"

#include "core/fail.h"
#include "onnx/fuse_dynamic_products.h"
#include "onnx/reader/scope.h"

namespace tilewise::onnx {
namespace {

/// For an output the declared type and shape are only passed on: exporters get them wrong.
Port port_of(const ValueInfoProto& value) {
  return {std::string(value.name), find_dtype(value.data_type), value.shape};
}

void add_input(const ValueInfoProto& input, Scope& scope, Network& network) {
  const Value value = scope.define(input.name);
  require_supported(input.is_tensor, "only tensors are supported");
  require_supported(!input.shape || input.shape->size() <= max_rank, "it has more than {} axes",
                    max_rank);
  network.add_input({std::string(input.name), dtype_from(input.data_type), input.shape}, value);
}

void add_output(const ValueInfoProto& output, Scope& scope, Network& network) {
  const Value value = scope.read(output.name);
  require_supported(!scope.is_sequence(value), "it is a sequence, but only tensors are supported");
  scope.four_bit_values().expect_wider(value);
  network.outputs.push_back(value);
  network.output_ports.push_back(port_of(output));
}

ModelDescription description_of(const ModelProto& model) {
  return {.producer_name = std::string(model.producer_name),
          .domain = std::string(model.domain),
          .model_version = model.model_version,
          .doc_string = std::string(model.doc_string),
          .graph_name = std::string(model.graph.name),
          .graph_doc_string = std::string(model.graph.doc_string)};
}

Imported import_model(Files files) {
  const ModelProto model = parse_model(files.onnx().view);
  Import shared{TensorReader(files), Functions(model)};
  Network& network = shared.network;
  Scope scope(shared, model.opset, network.nodes);

  const std::map<std::string_view, Value> initializers = scope.add_initializers(model.graph);
  for (const ValueInfoProto& input : model.graph.inputs) {
    if (const auto found = initializers.find(input.name); found != initializers.end()) {
      if (shared.four_bit_values.contains(found->second)) continue;  // No caller can feed one.
      network.defaults[std::string(input.name)] = {port_of(input), found->second};
    } else {
      shared.obstacles.attempt("input", input.name, [&] { add_input(input, scope, network); });
    }
  }
  scope.add_nodes(model.graph.nodes);
  for (const ValueInfoProto& output : model.graph.outputs) {
    shared.obstacles.attempt("output", output.name, [&] { add_output(output, scope, network); });
  }
  files.expect_consistent();
  shared.obstacles.throw_if_any();
  fuse_dynamic_products(network, shared.recipe_number("dynamic product"));
  std::map<std::string, std::string> metadata;
  for (const auto& [key, value] : model.metadata) metadata[std::string(key)] = value;
  return {std::move(network), std::move(files), std::move(metadata), description_of(model)};
}

}  // namespace

Imported import_file(const std::filesystem::path& path, bool map) {
  const Files files(path, map);
  return with_context([&] { return formatted("cannot load \"{}\"", path.string()); },
                      [&] { return import_model(files); });
}

Imported import_copies(const ModelFiles& files) {
  return with_context([] { return "cannot load the model"; },
                      [&] { return import_model(Files(files)); });
}

}  // namespace tilewise::onnx
