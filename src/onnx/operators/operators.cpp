#include "onnx/operators/operators.h"

#include <algorithm>

#include "core/element.h"
#include "core/fail.h"
#include "core/strides.h"
#include "onnx/operators/formulas.h"

namespace tilewise::onnx {
namespace {

const OperatorRow* row_in(std::span<const OperatorTable> tables, std::string_view name) {
  for (const OperatorTable table : tables) {
    const auto found = std::ranges::find(table, name, &OperatorRow::name);
    if (found != table.end()) return &*found;
  }
  return nullptr;
}

const OperatorRow* microsoft_row(std::string_view name) {
  const OperatorTable tables[] = {
      qlinear_operators(),
      block_quantized_operators(),
      dynamic_quantization_operators(),
      fused_activation_operators(),
      fused_normalization_operators(),
      group_query_operators(),
      multi_head_operators(),
  };
  return row_in(tables, name);
}

}  // namespace

const OperatorRow* standard_row(std::string_view name) {
  const OperatorTable tables[] = {
      elementwise_operators(),  activation_operators(),       normalization_operators(),
      indexing_operators(),     quantization_operators(),     integer_product_operators(),
      window_operators(),       matrix_operators(),           reduction_operators(),
      resize_operators(),       movement_operators(),         shape_operators(),
      sampling_operators(),     fourier_operators(),          einsum_operators(),
      attention_operators(),    recurrent_operators(),        pooling_operators(),
      control_flow_operators(), sequence_operators(),         selection_operators(),
      scan_operators(),         transcendental_operators(),   random_operators(),
      sequential_operators(),   unique_operators(),           bit_operators(),
      signal_table_operators(), linear_attention_operators(), decoder_layer_operators(),
      patch_operators(),        roi_pool_operators(),
  };
  return row_in(tables, name);
}

const OperatorRow* find_row(const NodeProto& node, int64_t opset) {
  if (node.domain == "com.microsoft") return microsoft_row(node.op_type);
  if (!is_default_domain(node.domain)) return nullptr;
  const OperatorRow* old = old_row(node.op_type, opset);
  return old != nullptr ? old : standard_row(node.op_type);
}

Term counted(Tracer& t, int64_t count) {
  require_supported(count >= 0 && count <= longest_range,
                    "an axis must have from 0 to {} elements here, not {}", longest_range, count);
  return t.indices(count);
}

double read_norm_order(NodeReader& node) {
  if (node.opset() < 2) {
    const float p = node.real("p", 2);
    require(p > 0, "p must be positive, not {}", p);
    return p;
  }
  const int64_t p = node.integer("p", 2);
  require(p >= 1, "p must be at least 1, not {}", p);
  return static_cast<double>(p);
}

Scalar only_value(Term x, const char* name) {
  require(x.elements() == 1, "\"{}\" must be one value, not {}", name, x.info());
  if (is_float(x.type())) return x.values<double>()[0];
  if (x.type() == DType::u64) return x.values<uint64_t>()[0];
  return x.values<int64_t>()[0];
}

std::optional<int64_t> optional_integer(Tracer& t, size_t input, const char* name) {
  if (!t.has_input(input)) return std::nullopt;
  const Term x = t.input(input);
  require(is_integer(x.type()) && x.elements() == 1, "\"{}\" must be one integer, not {}", name,
          x.info());
  return x.values<int64_t>()[0];
}

int64_t required_integer(Tracer& t, size_t input, const char* name) {
  if (const std::optional<int64_t> value = optional_integer(t, input, name)) return *value;
  fail("\"{}\" is missing", name);
}

std::vector<int> listed_axes(Tracer& t, const IntegersParameter& axes, size_t count) {
  const int rank = t.input(0).rank();
  const std::optional<Integers> given = axes.find(t);
  std::vector<int> result;
  for (size_t i = 0; i < (given ? given->size() : count); ++i) {
    const int axis = normalize_axis(given ? (*given)[i] : static_cast<int64_t>(i), rank);
    require(std::find(result.begin(), result.end(), axis) == result.end(),
            "axis {} is listed twice", axis);
    result.push_back(axis);
  }
  return result;
}

}  // namespace tilewise::onnx
