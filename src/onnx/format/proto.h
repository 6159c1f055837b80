// The messages of onnx.proto, as far as the importer needs them. Strings and tensor data are views
// of the file's bytes.
#pragma once

#include <tilewise/graph.h>

#include <memory>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

namespace tilewise::onnx {

/// How deep graphs and calls of functions may lie within one another. It bounds every recursion.
inline constexpr int deepest_nesting = 32;

struct GraphProto;
using Subgraph = std::shared_ptr<const GraphProto>;

struct TensorProto {
  std::string_view name;
  int64_t data_type = 0;
  std::vector<int64_t> dims;
  /// The elements are in one of these four.
  std::optional<std::string_view> raw_data;
  std::vector<int64_t> integers;  ///< also the bits of 16-bit floats, and pairs of 4 bits
  std::vector<double> reals;
  std::vector<std::pair<std::string_view, std::string_view>> external_data;
  bool is_external = false;
};

struct AttributeProto {
  std::string_view name;
  /// std::monostate stands for every kind that the importer has no use for.
  std::variant<std::monostate, int64_t, float, std::string_view, TensorProto, std::vector<int64_t>,
               std::vector<double>, std::vector<std::string_view>, Subgraph>
      value;
  /// Within a function: the attribute of the call that gives the value.
  std::string_view reference;
  std::string_view encoded;
};

struct NodeProto {
  std::string_view name;
  std::string_view op_type;
  std::string_view domain;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
};

struct ValueInfoProto {
  std::string_view name;
  bool is_tensor = false;
  int64_t data_type = 0;
  std::optional<std::vector<Extent>> shape;
};

struct GraphProto {
  std::string_view name;
  std::string_view doc_string;
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  bool has_sparse_initializers = false;
};

struct FunctionProto {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  int64_t opset = 0;  ///< of the default domain
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<std::string_view> attributes;  ///< those that have no default
  std::vector<AttributeProto> defaults;
  std::vector<NodeProto> nodes;
  size_t encoded_bytes = 0;
};

struct ModelProto {
  int64_t opset = 0;  ///< of the default domain
  GraphProto graph;
  std::vector<FunctionProto> functions;
  std::vector<std::pair<std::string_view, std::string_view>> metadata;
  std::string_view producer_name;
  std::string_view domain;
  int64_t model_version = 0;
  std::string_view doc_string;
};

/// Throws, saying what the bytes are instead, unless they are a whole model.
ModelProto parse_model(std::string_view bytes);

inline bool is_default_domain(std::string_view domain) {
  return domain.empty() || domain == "ai.onnx";
}

}  // namespace tilewise::onnx
