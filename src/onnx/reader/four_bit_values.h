// The library has no 4-bit element type. A value of int4 or uint4 is an int8 or uint8 tensor with
// the same numbers, and the importer tracks those values so that no operator takes them for bytes.
#pragma once

#include <map>
#include <set>

#include "graph/network.h"
#include "onnx/format/tensor_reader.h"

namespace tilewise::onnx {

class FourBitValues {
 public:
  /// A constant as the file stores it.
  struct Packed {
    Value bytes;  ///< a vector, with two elements in a byte
    Dims shape;
  };

  bool contains(Value value) const { return values_.contains(value.id); }
  void insert(Value value) { values_.insert(value.id); }
  /// Nothing, unless the value is a constant whose rows are whole bytes.
  std::optional<Packed> packed_rows_of(Value value) const;

  /// Gives the node that unpacks the tensor into `value`. Operators that read the packed bytes
  /// leave that node unused, so it is never computed.
  Node add_constant(const TensorProto& tensor, Value value, TensorReader& reader, Network& network);

  /// Whether the node reads any 4-bit value. Throws if it cannot, and marks its output if it only
  /// moves such a value.
  bool admit(const Node& node);
  /// For a value that leaves its graph.
  void expect_wider(Value value) const;

 private:
  std::set<int> values_;
  std::map<int, Packed> constants_;
};

}  // namespace tilewise::onnx
