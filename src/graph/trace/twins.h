// The layers of a deep network repeat the same nodes on tensors of the same shapes. A node's twin
// is an earlier one whose recipe has done just the same. For a new size, the twin's results are
// copied, which is several times as fast as following the recipe again.
#pragma once

#include "graph/segments.h"
#include "graph/trace/program_writer.h"

namespace tilewise {

/// The part of a program that one node has made.
struct TracedNode {
  TensorIds reads;  ///< its inputs, and then the outer tensors that its bodies read
  TensorIds outputs;
  ProgramWriter::Position begin;
  ProgramWriter::Position end;
  const TracedNode* twin = nullptr;
};

/// `nodes` are those of the segment, as they were first traced.
void find_twins(const Segment& segment, const Program& program, std::span<TracedNode> nodes);

/// Whether the inputs of a node are still like those of its twin.
bool matches_twin(const TracedNode& node, const ProgramWriter& writer);

}  // namespace tilewise
