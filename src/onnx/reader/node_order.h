// Which names nodes read, and so in which order they must come. A node also reads whatever its
// subgraphs take from outside themselves.
#pragma once

#include <set>

#include "onnx/format/proto.h"

namespace tilewise::onnx {

/// What the graph's nodes and outputs read.
std::set<std::string_view> names_read(const GraphProto& graph);

/// Each after those that it reads from, and otherwise as they are. Throws if there is a cycle.
std::vector<const NodeProto*> in_topological_order(const std::vector<NodeProto>& nodes);

}  // namespace tilewise::onnx
