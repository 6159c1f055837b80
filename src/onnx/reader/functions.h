// The functions that a model defines. The importer puts a copy of its nodes in the place of a call.
#pragma once

#include <map>
#include <tuple>

#include "onnx/format/proto.h"

namespace tilewise::onnx {

/// The attributes of one call, by name. Null for one that is left out and has no default.
using Arguments = std::map<std::string_view, const AttributeProto*>;

class Functions {
 public:
  /// Throws if inlining would never end or go too deep, or the model would have too many nodes.
  explicit Functions(const ModelProto& model);

  /// Null, if the node calls none.
  const FunctionProto* find(const NodeProto& node) const;

  // These two also throw once the calls have copied too much.

  /// Throws if the call does not suit the function.
  Arguments arguments_of(const NodeProto& call, const FunctionProto& function);
  /// The node with each attribute that refers to an argument filled in, or else dropped.
  NodeProto with_arguments(NodeProto node, const Arguments& arguments);

 private:
  using Key = std::tuple<std::string_view, std::string_view, std::string_view>;
  static Key key_of(std::string_view domain, std::string_view name, std::string_view overload);
  void count_copied(size_t bytes);

  std::map<Key, const FunctionProto*> functions_;
  size_t copied_bytes_ = 0;
};

}  // namespace tilewise::onnx
