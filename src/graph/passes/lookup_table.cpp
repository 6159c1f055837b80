#include "graph/passes/lookup_table.h"

#include <cstring>
#include <numeric>

#include "core/element.h"
#include "graph/passes/fuse_quantization.h"
#include "reference/reference.h"

namespace tilewise {
namespace {

constexpr int64_t table_size = 256;
constexpr int deepest_formula = 8;

Tensor every_value_of(const TensorInfo& x) {
  Tensor values({x.type, {table_size}, {}, x.quantization});
  auto* first = static_cast<uint8_t*>(values.raw_data());
  std::iota(first, first + table_size, static_cast<uint8_t>(range_of(x.type).lowest));
  return values;
}

std::optional<LookupTable> table_of(const Rewriter& steps, TensorId id, int depth) {
  const Step* step = steps.producer(id);
  if (step == nullptr || depth > deepest_formula || steps.info(id).type != DType::f32)
    return std::nullopt;
  TensorId source = integers_of(steps, id);
  std::vector<Tensor> operands;
  if (source != absent) {
    operands.push_back(every_value_of(steps.info(source)));
  } else if (is_elementwise(step->op)) {
    for (const TensorId input : step->inputs) {
      if (steps.info(input).elements() == 1 && steps.constant(input) != nullptr) {
        operands.push_back(steps.constant(input)->reshape({}));
        continue;
      }
      const std::optional<LookupTable> own = table_of(steps, input, depth + 1);
      if (!own || (source != absent && source != own->source)) return std::nullopt;
      source = own->source;
      operands.push_back(own->results);
    }
  }
  if (source == absent || steps.info(id).shape != steps.info(source).shape) return std::nullopt;
  const Tensor results({.shape = {table_size}});
  reference::evaluate(step->op, operands, results);
  return LookupTable{source, results};
}

}  // namespace

std::optional<LookupTable> tabulate(const Rewriter& steps, TensorId id) {
  return table_of(steps, id, 0);
}

TensorId look_up(Rewriter& steps, const Step& source, const LookupTable& table, const Unary& clamp,
                 const Quantize& as) {
  const Tensor clamped(table.results.info());
  const Tensor elements({as.type, {table_size}, {}, as.quantization});
  reference::evaluate(clamp, {&table.results, 1}, clamped);
  reference::evaluate(as, {&clamped, 1}, elements);
  const Tensor before = every_value_of(steps.info(table.source));
  if (before.info() == elements.info() &&
      std::memcmp(before.raw_data(), elements.raw_data(), table_size) == 0)
    return table.source;
  return steps.try_emit(source, Lookup{}, {table.source, steps.add_constant(elements)});
}

}  // namespace tilewise
