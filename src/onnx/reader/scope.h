// The names of one graph, or of one call of a function, and the nodes that are read with them.
#pragma once

#include <unordered_map>

#include "graph/network.h"
#include "onnx/format/tensor_reader.h"
#include "onnx/reader/four_bit_values.h"
#include "onnx/reader/functions.h"
#include "onnx/reader/obstacles.h"

namespace tilewise::onnx {

struct OperatorRow;

/// What all the scopes of a model share.
struct Import {
  /// An optional output that its row does not give. It is an obstacle once something reads it.
  struct MissingOutput {
    std::string kind;
    std::string name;
    size_t index;
  };

  /// The Node::recipe of all nodes with that signature.
  int recipe_number(const std::string& signature) {
    return recipes.try_emplace(signature, static_cast<int>(recipes.size())).first->second;
  }

  TensorReader tensors;
  Functions functions;
  Network network{};
  Obstacles obstacles{};
  FourBitValues four_bit_values{};
  std::map<int, MissingOutput> missing_outputs{};
  std::map<int, Value> measured{};  ///< for each value that is the whole shape of another
  std::unordered_map<std::string, int> recipes{};  ///< the number of each signature
};

class Scope {
 public:
  /// Its nodes are appended to `nodes`. Throws if the opset is not supported.
  Scope(Import& shared, int64_t opset, std::vector<Node>& nodes);

  int64_t opset() const { return opset_; }
  TensorReader& tensors() const { return shared_->tensors; }

  /// Gives the name, unless it is empty, to a new value.
  Value define(std::string_view name);
  /// The value of that name, which must be there.
  Value read(std::string_view name);

  bool is_sequence(Value value) const { return shared_->network.sequences.contains(value.id); }
  void mark_sequence(Value value) { shared_->network.sequences.insert(value.id); }

  FourBitValues& four_bit_values() const { return shared_->four_bit_values; }
  /// Makes `value` that tensor of int4 or uint4.
  void add_four_bit_constant(const TensorProto& tensor, Value value);

  void mark_shape(Value shape, Value tensor) { shared_->measured[shape.id] = tensor; }
  /// The tensor that this is the whole shape of, or Value{}.
  Value measured_by(Value shape) const {
    const auto found = shared_->measured.find(shape.id);
    return found != shared_->measured.end() ? found->second : Value{};
  }

  /// Gives the value of each, by name.
  std::map<std::string_view, Value> add_initializers(const GraphProto& graph);
  void add_nodes(const std::vector<NodeProto>& nodes);
  /// Gives the node that many new outputs, which have no names, and returns those.
  std::vector<Value> add_helper(Node node, size_t outputs);
  /// The same, unless the scope has a shared helper with that name and the same data inputs. Then
  /// it gives the outputs of that one.
  std::vector<Value> add_shared_helper(Node node, size_t outputs);
  /// A subgraph, which sees the names of this scope. `sequences` says of each input whether it is
  /// one.
  Body read_body(const GraphProto& graph, const std::vector<bool>& sequences);

 private:
  void bind(std::string_view name, Value value);
  /// Value{} for what is left out: an empty name, or an input that the call does not give.
  Value find(std::string_view name) const;
  Value read_optional(std::string_view name);

  /// A node with no name goes by its first output.
  std::string name_of(const NodeProto& node) const;
  void add_node(const NodeProto& proto);
  /// It may make `outputs` other values.
  void add_operator(const NodeProto& proto, const OperatorRow& row, const std::string& name,
                    std::vector<Value>& outputs);
  void add_call(const NodeProto& call, const FunctionProto& function, const std::string& name,
                std::vector<Value>& outputs);

  Import* shared_;
  int64_t opset_;
  std::vector<Node>* nodes_;
  const Scope* outer_ = nullptr;
  const Arguments* arguments_ = nullptr;  // within a function
  std::string prefix_;                    // for the names of nodes: the calls that lead here
  std::unordered_map<std::string_view, Value> values_;
  std::unordered_map<std::string, std::vector<Value>> shared_helpers_;
};

}  // namespace tilewise::onnx
