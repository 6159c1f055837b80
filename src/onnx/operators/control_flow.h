// What If, Loop and Scan have in common.
#pragma once

#include "onnx/reader/node_reader.h"

namespace tilewise::onnx {

Subgraph required_graph(NodeReader& reader, std::string_view name);

/// One scan output of a body: a row from each trip, along a new first axis. It is on the host.
class RowStack {
 public:
  /// It has room for `fewest` rows at first, and grows to at most `most`.
  RowStack(int64_t fewest, int64_t most) : fewest_(fewest), most_(most) {}

  /// Throws unless the row has the type and the shape of those before.
  void push(const Tensor& row);
  /// For at least one row.
  Tensor rows() const { return storage_.slice(0, 0, count_); }

 private:
  int64_t fewest_;
  int64_t most_;
  Tensor storage_;
  int64_t count_ = 0;
};

/// The outputs of a body from `first` on, as it declares them.
std::vector<Port> declared_scans(const GraphProto& body, size_t first);

/// The scan outputs after no trip at all. `infer` describes the body's outputs, of which those
/// scans are the last. If it throws, as when a trip would take a row of an empty tensor, the
/// declarations count.
std::vector<Tensor> empty_scans(const std::vector<Port>& declared,
                                FunctionRef<std::vector<TensorInfo>()> infer);

}  // namespace tilewise::onnx
