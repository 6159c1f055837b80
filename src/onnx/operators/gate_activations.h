// The activations that RNN, GRU and LSTM name in their attributes.
#pragma once

#include <string_view>
#include <vector>

#include "onnx/reader/node_reader.h"

namespace tilewise::onnx {

/// Those of the first direction, and then those of any second. `defaults` are for one direction.
std::vector<Unary> read_gate_activations(NodeReader& node, int64_t directions,
                                         const std::vector<std::string_view>& defaults);

}  // namespace tilewise::onnx
