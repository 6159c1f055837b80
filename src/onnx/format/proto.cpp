#include "onnx/format/proto.h"

#include <protozero/pbf_reader.hpp>

#include "core/element.h"
#include "core/fail.h"
#include "onnx/format/files.h"

namespace tilewise::onnx {
namespace {

using Wire = protozero::pbf_wire_type;

/// A reader that checks each field's wire type, where protozero would only assert it.
class Message {
 public:
  explicit Message(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

  /// The number of the next field, or 0 at the end.
  uint32_t next() { return reader_.next() ? reader_.tag() : 0; }
  std::string_view rest() const { return {reader_.data().data(), reader_.length()}; }
  void skip() { reader_.skip(); }

  int64_t integer() { return expect(Wire::varint).get_int64(); }
  float real() { return expect(Wire::fixed32).get_float(); }
  std::string_view bytes() {
    const protozero::data_view view = expect(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }
  Message message() { return Message(bytes()); }

  // A repeated field comes packed, or one element at a time.
  void append_integers(std::vector<int64_t>& values) {
    if (reader_.wire_type() != Wire::length_delimited) return values.push_back(integer());
    for (const int64_t value : reader_.get_packed_int64()) values.push_back(value);
  }
  template <typename Real>
  void append_reals(std::vector<double>& values) {
    if (reader_.wire_type() != Wire::length_delimited) {
      return values.push_back(sizeof(Real) == 4 ? real() : expect(Wire::fixed64).get_double());
    }
    const std::string_view packed = bytes();
    for (size_t i = 0; i + sizeof(Real) <= packed.size(); i += sizeof(Real)) {
      values.push_back(load<Real>(packed.data() + i));
    }
  }

 private:
  protozero::pbf_reader& expect(Wire wire) {
    if (reader_.wire_type() != wire) throw protozero::unknown_pbf_wire_type_exception();
    return reader_;
  }

  protozero::pbf_reader reader_;
};

/// The first two fields of a message, where both are strings.
std::pair<std::string_view, std::string_view> parse_key_and_value(Message message) {
  std::pair<std::string_view, std::string_view> entry;
  while (const uint32_t field = message.next()) {
    switch (field) {
      case 1: entry.first = message.bytes(); break;
      case 2: entry.second = message.bytes(); break;
      default: message.skip();
    }
  }
  return entry;
}

TensorProto parse_tensor(Message message) {
  TensorProto tensor;
  while (const uint32_t field = message.next()) {
    switch (field) {
      case 1: message.append_integers(tensor.dims); break;
      case 2: tensor.data_type = message.integer(); break;
      case 4: message.append_reals<float>(tensor.reals); break;
      case 5:  // int32_data, int64_data and uint64_data
      case 7:
      case 11: message.append_integers(tensor.integers); break;
      case 8: tensor.name = message.bytes(); break;
      case 9: tensor.raw_data = message.bytes(); break;
      case 10: message.append_reals<double>(tensor.reals); break;
      case 13: tensor.external_data.push_back(parse_key_and_value(message.message())); break;
      case 14: tensor.is_external = message.integer() == 1; break;
      default: message.skip();
    }
  }
  return tensor;
}

GraphProto parse_graph(Message message, int depth, GraphProto graph = {});

AttributeProto parse_attribute(Message message, int depth) {
  AttributeProto attribute;
  attribute.encoded = message.rest();
  int64_t type = 0;
  int64_t integer = 0;
  float real = 0;
  std::string_view text;
  TensorProto tensor;
  std::vector<int64_t> integers;
  std::vector<double> reals;
  std::vector<std::string_view> texts;
  std::string_view graph;
  while (const uint32_t field = message.next()) {
    // The first version of the format states no type. Each is numbered one below its field.
    if (type == 0 && field >= 2 && field <= 9) type = field - 1;
    switch (field) {
      case 1: attribute.name = message.bytes(); break;
      case 2: real = message.real(); break;
      case 3: integer = message.integer(); break;
      case 4: text = message.bytes(); break;
      case 5: tensor = parse_tensor(message.message()); break;
      case 6: graph = message.bytes(); break;
      case 7: message.append_reals<float>(reals); break;
      case 8: message.append_integers(integers); break;
      case 9: texts.push_back(message.bytes()); break;
      case 20: type = message.integer(); break;
      case 21: attribute.reference = message.bytes(); break;
      default: message.skip();
    }
  }
  switch (type) {
    case 1: attribute.value = real; break;
    case 2: attribute.value = integer; break;
    case 3: attribute.value = text; break;
    case 4: attribute.value = std::move(tensor); break;
    case 5:
      attribute.value = std::make_shared<const GraphProto>(parse_graph(Message(graph), depth + 1));
      break;
    case 6: attribute.value = std::move(reals); break;
    case 7: attribute.value = std::move(integers); break;
    case 8: attribute.value = std::move(texts); break;
    default: break;
  }
  return attribute;
}

NodeProto parse_node(Message message, int depth) {
  NodeProto node;
  while (const uint32_t field = message.next()) {
    switch (field) {
      case 1: node.inputs.push_back(message.bytes()); break;
      case 2: node.outputs.push_back(message.bytes()); break;
      case 3: node.name = message.bytes(); break;
      case 4: node.op_type = message.bytes(); break;
      case 5: node.attributes.push_back(parse_attribute(message.message(), depth)); break;
      case 7: node.domain = message.bytes(); break;
      case 8: node.overload = message.bytes(); break;
      default: message.skip();
    }
  }
  return node;
}

Extent parse_dimension(Message message) {
  Extent extent;
  while (const uint32_t field = message.next()) {
    switch (field) {
      case 1: extent.size = message.integer(); break;
      case 2: extent.name = message.bytes(); break;
      default: message.skip();
    }
  }
  if (extent.size < 0) extent.size.reset();  // some exporters write -1 for a dynamic size
  return extent;
}

std::vector<Extent> parse_shape(Message message) {
  std::vector<Extent> shape;
  while (const uint32_t field = message.next()) {
    field == 1 ? shape.push_back(parse_dimension(message.message())) : message.skip();
  }
  return shape;
}

void parse_tensor_type(Message message, ValueInfoProto& value) {
  value.is_tensor = true;
  while (const uint32_t field = message.next()) {
    switch (field) {
      case 1: value.data_type = message.integer(); break;
      case 2: value.shape = parse_shape(message.message()); break;
      default: message.skip();
    }
  }
}

void parse_type(Message message, ValueInfoProto& value) {
  while (const uint32_t field = message.next()) {
    field == 1 ? parse_tensor_type(message.message(), value) : message.skip();
  }
}

ValueInfoProto parse_value_info(Message message) {
  ValueInfoProto value;
  while (const uint32_t field = message.next()) {
    switch (field) {
      case 1: value.name = message.bytes(); break;
      case 2: parse_type(message.message(), value); break;
      default: message.skip();
    }
  }
  return value;
}

/// Adds to `graph`: in protobuf, a message that comes in several fields is their union.
GraphProto parse_graph(Message message, int depth, GraphProto graph) {
  require_supported(depth <= deepest_nesting, "its graphs are nested more than {} deep",
                    deepest_nesting);
  while (const uint32_t field = message.next()) {
    switch (field) {
      case 1: graph.nodes.push_back(parse_node(message.message(), depth)); break;
      case 2: graph.name = message.bytes(); break;
      case 5: graph.initializers.push_back(parse_tensor(message.message())); break;
      case 10: graph.doc_string = message.bytes(); break;
      case 11: graph.inputs.push_back(parse_value_info(message.message())); break;
      case 12: graph.outputs.push_back(parse_value_info(message.message())); break;
      case 15: graph.has_sparse_initializers = true; [[fallthrough]];
      default: message.skip();
    }
  }
  return graph;
}

/// The version, if it is that of the default domain; otherwise 0.
int64_t parse_opset(Message message) {
  std::string_view domain;
  int64_t version = 0;
  while (const uint32_t field = message.next()) {
    switch (field) {
      case 1: domain = message.bytes(); break;
      case 2: version = message.integer(); break;
      default: message.skip();
    }
  }
  return is_default_domain(domain) ? version : 0;
}

FunctionProto parse_function(Message message) {
  FunctionProto function;
  function.encoded_bytes = message.rest().size();
  while (const uint32_t field = message.next()) {
    switch (field) {
      case 1: function.name = message.bytes(); break;
      case 4: function.inputs.push_back(message.bytes()); break;
      case 5: function.outputs.push_back(message.bytes()); break;
      case 6: function.attributes.push_back(message.bytes()); break;
      case 7: function.nodes.push_back(parse_node(message.message(), 0)); break;
      case 9: function.opset = std::max(function.opset, parse_opset(message.message())); break;
      case 10: function.domain = message.bytes(); break;
      case 11: function.defaults.push_back(parse_attribute(message.message(), 0)); break;
      case 13: function.overload = message.bytes(); break;
      default: message.skip();
    }
  }
  return function;
}

}  // namespace

ModelProto parse_model(std::string_view bytes) {
  require(!bytes.empty(), "it is empty, so it is not an ONNX model");
  require(!is_lfs_pointer(bytes),
          "it is a Git LFS pointer, not an ONNX model: fetch the model with `git lfs pull`");
  require(!bytes.starts_with("PK\3\4"),
          "it is a zip archive, such as a PyTorch checkpoint, not an ONNX model");

  // Writers put the IR version first, so its presence tells a broken model from some other file.
  int64_t ir_version = 0;
  const auto refuse = [&](const char* fault) {
    require(ir_version > 0 && ir_version < 100, "it is not an ONNX model");
    fail("the ONNX model is {}", fault);
  };
  ModelProto model;
  bool has_graph = false;
  bool has_opsets = false;
  try {
    Message message(bytes);
    while (const uint32_t field = message.next()) {
      has_graph = has_graph || field == 7;
      has_opsets = has_opsets || field == 8;
      switch (field) {
        case 1: ir_version = message.integer(); break;
        case 2: model.producer_name = message.bytes(); break;
        case 4: model.domain = message.bytes(); break;
        case 5: model.model_version = message.integer(); break;
        case 6: model.doc_string = message.bytes(); break;
        case 7: model.graph = parse_graph(message.message(), 0, std::move(model.graph)); break;
        case 8: model.opset = std::max(model.opset, parse_opset(message.message())); break;
        case 14: model.metadata.push_back(parse_key_and_value(message.message())); break;
        case 25: model.functions.push_back(parse_function(message.message())); break;
        default: message.skip();
      }
    }
  } catch (const protozero::end_of_buffer_exception&) {
    refuse("truncated or damaged: a field runs past its end");
  } catch (const protozero::exception&) {
    refuse("damaged: its bytes do not follow the format");
  }
  if (!has_graph) refuse("truncated or damaged: it has no graph");
  if (!has_opsets && (ir_version == 1 || ir_version == 2)) {
    model.opset = 1;  // Opsets came with version 3 of the format.
    return model;
  }
  if (!has_opsets) refuse("truncated or damaged: it names no opset");
  return model;
}

}  // namespace tilewise::onnx
