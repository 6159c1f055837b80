// The ONNX operators, as rows of tables. A row reads a node's attributes at once, and returns the
// recipe that will lower the node to primitive operators when its shapes are known.
#pragma once

#include <span>

#include "onnx/reader/node_reader.h"

namespace tilewise::onnx {

inline constexpr size_t any_number = SIZE_MAX;

struct OperatorRow {
  std::string_view name;
  size_t fewest_inputs;
  size_t most_inputs;
  Lowering (*read)(NodeReader&);
  /// Those after these are optional, and supported only for as long as nothing reads them.
  size_t outputs = 1;
};

using OperatorTable = std::span<const OperatorRow>;

OperatorTable elementwise_operators();
OperatorTable activation_operators();
OperatorTable normalization_operators();
OperatorTable indexing_operators();
OperatorTable quantization_operators();
OperatorTable integer_product_operators();
OperatorTable window_operators();
OperatorTable matrix_operators();
OperatorTable reduction_operators();
OperatorTable resize_operators();
OperatorTable movement_operators();
OperatorTable shape_operators();
OperatorTable sampling_operators();
OperatorTable fourier_operators();
OperatorTable einsum_operators();
OperatorTable attention_operators();
OperatorTable recurrent_operators();
OperatorTable pooling_operators();
OperatorTable control_flow_operators();
OperatorTable scan_operators();
OperatorTable sequence_operators();
OperatorTable selection_operators();
OperatorTable transcendental_operators();
OperatorTable random_operators();
OperatorTable sequential_operators();
OperatorTable unique_operators();
OperatorTable bit_operators();
OperatorTable signal_table_operators();
OperatorTable linear_attention_operators();
OperatorTable decoder_layer_operators();
OperatorTable patch_operators();
OperatorTable roi_pool_operators();

// Of the domain com.microsoft.
OperatorTable qlinear_operators();
OperatorTable block_quantized_operators();
OperatorTable dynamic_quantization_operators();
OperatorTable fused_activation_operators();
OperatorTable fused_normalization_operators();
OperatorTable group_query_operators();
OperatorTable multi_head_operators();

/// Null, if no table has the node's operator.
const OperatorRow* find_row(const NodeProto& node, int64_t opset);
/// Likewise, for an operator of the default domain.
const OperatorRow* standard_row(std::string_view name);
/// Null, unless that opset has an early form of the operator that needs a row of its own.
const OperatorRow* old_row(std::string_view name, int64_t opset);

// Small recipes that several tables use.

/// x * sigmoid(alpha * x)
Lowering swish_with(float alpha);
/// Along one axis or, if it `flattens`, over that axis and all those after it together.
Lowering softmax_along(int axis, bool flattens);
/// The int64 constant 0, 1, ..., count - 1. Throws if a plan may not store so many.
Term counted(Tracer& t, int64_t count);
/// The exponent p of a norm, which is 2 by default.
double read_norm_order(NodeReader& node);
/// The value of a constant that must have one element.
Scalar only_value(Term x, const char* name);
/// The value of an input that must be one integer, unless it is left out.
std::optional<int64_t> optional_integer(Tracer& t, size_t input, const char* name);
/// The same for an input that must be there.
int64_t required_integer(Tracer& t, size_t input, const char* name);
/// The axes of the first input that the parameter lists, or else the first `count`.
std::vector<int> listed_axes(Tracer& t, const IntegersParameter& axes, size_t count);

}  // namespace tilewise::onnx
