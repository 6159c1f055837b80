#include "graph/trace/folding.h"

#include <algorithm>

#include "core/element.h"
#include "core/fail.h"
#include "core/strides.h"
#include "ops/describe.h"
#include "ops/infer.h"
#include "ops/local_response.h"
#include "ops/traits.h"

namespace tilewise {
namespace {

/// Roughly how many operations make one element of the output, where flops_of() does not know.
double operations_per_element(const Operator& op, const Dims& input) {
  const auto area = [](int64_t height, int64_t width) {
    return static_cast<double>(height) * static_cast<double>(width);
  };
  const auto* quantized = std::get_if<Quantized<Pool2d>>(&op);
  if (const auto* pool = quantized != nullptr ? &quantized->op : std::get_if<Pool2d>(&op))
    return area(std::min(pool->kernel.height, input[2]), std::min(pool->kernel.width, input[3]));
  if (const auto* align = std::get_if<RoiAlign>(&op))
    return align->samples > 0 ? area(align->samples, align->samples) : area(input[2], input[3]);
  if (const auto* norm = std::get_if<LocalResponseNorm>(&op))
    return static_cast<double>(ResponseWindow(*norm, input).terms);
  return std::holds_alternative<NonMaxSuppression>(op) ? static_cast<double>(input[1]) : 1;
}

/// A broadcast makes a tensor that is much larger than its data, and the reference expands it.
struct FoldingCost {
  FoldingCost(const Operator& op, Infos inputs, const TensorInfo& output)
      : operations(flops_of(op, inputs, output)), largest(output.elements()) {
    for (const TensorInfo& input : inputs) {
      room += 4 * footprint_of(input).size();
      largest = std::max(largest, input.elements());
    }
    if (operations > 0 || inputs.empty()) return;
    const double each = operations_per_element(op, inputs[0].shape);
    if (each > 1) operations = each * static_cast<double>(output.elements());
  }

  double operations;  ///< beyond one pass over the tensors
  int64_t largest;    ///< the elements of any one tensor
  int64_t room = 0;   ///< so many elements are in proportion to the data
};

}  // namespace

bool is_large_matrix(const TensorInfo& weights) {
  return weights.rank() == 2 && std::min(weights.shape[0], weights.shape[1]) >= 16 &&
         weights.elements() >= 1 << 12;
}

bool is_worth_folding(const Operator& op, Infos inputs, const TensorInfo& output) {
  // Narrow weights wait for the passes, which may have a use for them as they are.
  if (is_any<Cast>(op) && is_half(inputs[0].type) && output.type == DType::f32 &&
      is_large_matrix(output) && has_distinct_elements(inputs[0])) {
    return false;
  }
  if (is_any<Dequantize, DequantizeBlocks>(op) && output.elements() > 1) return false;
  const FoldingCost cost(op, inputs, output);
  return cost.largest <= std::max<int64_t>(cost.room, 1 << 16) && cost.operations <= 4e6;
}

void expect_foldable(const Operator& op, Infos inputs, const TensorInfo& output) {
  constexpr int64_t most_elements = 1 << 26;
  constexpr int64_t most_operations = 1 << 28;
  const FoldingCost cost(op, inputs, output);
  require_supported(cost.largest <= std::max(cost.room, most_elements),
                    "it decides a shape, so it may expand its data to at most {} elements, not {}",
                    most_elements, cost.largest);
  require_supported(cost.operations <= most_operations,
                    "it decides a shape, so it may take at most {} operations, not {:.0f}",
                    most_operations, cost.operations);
}

}  // namespace tilewise
