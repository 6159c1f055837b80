#pragma once

#include "graph/network.h"
#include "onnx/format/tensor_reader.h"

namespace tilewise::onnx {

class Scope;

using Integers = std::vector<int64_t>;

/// A list that older opsets give as an attribute and newer ones as an input.
struct IntegersParameter {
  std::optional<Integers> attribute{};
  std::optional<size_t> input{};

  /// Nothing, if the node has none.
  std::optional<Integers> find(Tracer& tracer) const;
  /// Throws, if the node has none.
  Integers get(Tracer& tracer) const;

  const char* name = "";
};

/// Reads the attributes of one ONNX node, and remembers which it has not been asked for.
/// Each getter throws if the attribute is of another kind.
class NodeReader {
 public:
  NodeReader(const NodeProto& proto, Scope& scope, Node& node);

  int64_t opset() const { return opset_; }
  size_t output_count() const { return proto_->outputs.size(); }
  // Whether the node has it, and does not leave it out.
  bool has_input(size_t index) const;
  bool has_output(size_t index) const;
  /// Whether that input is int4 or uint4. A recipe sees it as int8 or uint8.
  bool has_four_bits(size_t input) const;

  template <typename T>
  std::optional<T> find(std::string_view name) {
    const AttributeProto* attribute = take(name);
    if (attribute == nullptr) return std::nullopt;
    const T* value = std::get_if<T>(&attribute->value);
    if (value == nullptr) fail_on_kind(name);
    return *value;
  }
  int64_t integer(std::string_view name, int64_t otherwise);
  int64_t required_integer(std::string_view name);
  bool flag(std::string_view name, bool otherwise = false);
  /// An axis that is within the limit on rank.
  int axis(int otherwise);
  float real(std::string_view name, float otherwise);
  std::optional<Tensor> tensor(std::string_view name);
  /// The index of a string attribute among `options`. The first is the default.
  size_t choice(std::string_view name, std::initializer_list<std::string_view> options);
  /// For an attribute that makes no difference to inference.
  void ignore(std::string_view name) { take(name); }

  /// The attribute before opset `since`, and from then on that input.
  IntegersParameter parameter(const char* name, size_t input, int64_t since = 0);
  /// Says that the recipe reads the elements of that input, if the node has it.
  void needs_elements(size_t input);
  /// Says that the recipe reads no more than the type and shape of the inputs from `first` on.
  void reads_only_shapes(size_t first = 0) { node_->data_inputs = first; }

  // Unless these say otherwise, inputs and outputs are tensors.
  void takes_sequence(size_t input);
  void gives_sequence(size_t output);

  /// Gives a part of the work to a node of its own, which comes first and has the same name.
  /// Returns that node's outputs.
  std::vector<Value> add_node_before(Lowering recipe, std::vector<Value> inputs, size_t outputs);
  /// For an output whose size depends on data. `recipe` takes over the node's inputs, and gives a
  /// tensor of a fixed size and a count. The node's own recipe then has those two as its inputs, so
  /// its plans differ by the count alone.
  void count_first(Lowering recipe);
  /// Says that the only output is the only input, so that there need be no node.
  void mark_as_identity() { passes_input_on_ = true; }
  bool passes_input_on() const { return passes_input_on_; }

  // For operators that have subgraphs.
  Scope& scope() const { return *scope_; }
  Node& node() const { return *node_; }

  /// Throws if there is an attribute or a sequence that nothing asked for.
  void expect_all_read() const;

 private:
  const AttributeProto* take(std::string_view name);
  [[noreturn]] static void fail_on_kind(std::string_view name);

  const NodeProto* proto_;
  int64_t opset_;
  Scope* scope_;
  Node* node_;
  std::vector<bool> read_;
  std::vector<Value> given_inputs_;
  std::vector<bool> takes_sequence_;
  bool passes_input_on_ = false;
};

}  // namespace tilewise::onnx
