#pragma once

#include "graph/segments.h"
#include "graph/trace/node_tracer.h"
#include "graph/trace/twins.h"

namespace tilewise {

/// The program of a segment, and the part of it that each node made.
class SegmentTrace {
 public:
  /// `inputs` are in the segment's order. Only the elements of those by value are read. Throws
  /// CannotUnroll if a loop or a sequence turns out to be long.
  SegmentTrace(const Segment& segment, const Constants& constants, std::span<const Tensor> inputs);

  const Program& program() const { return tracer_.writer().program(); }
  ProgramWriter& writer() { return tracer_.writer(); }

  /// Brings the program up to date for other inputs, by following again the recipes of the nodes
  /// whose inputs have changed. Throws Diverged if more than the assumptions allow would change.
  void retrace(std::span<const Tensor> inputs, const Assumptions& assumptions);

 private:
  /// Gives the tensor that the nodes see.
  TensorId add_input(size_t index, const Tensor& tensor);

  /// Has the memory of the nodes after that many on its way, if they change as they did last time.
  void prefetch_after(size_t retraced) const;

  const Segment* segment_;
  NodeTracer tracer_;
  ProgramWriter::Position end_of_inputs_;
  std::vector<TracedNode> nodes_;
  std::vector<size_t> last_retraced_;
  bool has_found_twins_ = false;
};

}  // namespace tilewise
