#include <set>

#include "core/arithmetic.h"
#include "core/element.h"
#include "core/fail.h"
#include "graph/passes/passes.h"
#include "ops/movement.h"
#include "reference/numbers.h"
#include "reference/reference.h"

namespace tilewise {
namespace {

/// It is shared among plans, so that its packed forms are too.
Tensor computed_once(const Operator& op, const std::vector<Tensor>& inputs,
                     const TensorInfo& output, WeightCache& cache) {
  const Quantization own = inputs[0].info().quantization.value_or(Quantization{});
  std::string format = formatted("{} {} {}", output, own.scale, own.zero_point);
  if (const auto* blocks = std::get_if<DequantizeBlocks>(&op))
    format += formatted(" blocks {} {}", blocks->axis, blocks->block_size);
  std::vector<float> parameters;  // the scales, and then the zero points
  for (const Tensor& input : std::span(inputs).subspan(1)) {
    const Tensor compact = without_broadcast(input);
    format += formatted(" {}", compact.info());
    for (const double value : reference::read(compact))
      parameters.push_back(static_cast<float>(value));
  }
  const WeightCache::Packed result = cache.get(
      inputs[0], parameters, format, ceil_div(bytes_of(output), 4),
      [&](float* target) { reference::evaluate(op, inputs, Tensor::borrow(output, target)); });
  return Tensor::borrow(output, result.get(), result);
}

/// The steps that widen some rows of a table of positions, for an Add. Those rows differ from one
/// input size to the next, so the steps stay and run.
std::set<TensorId> widened_positions(const Program& program) {
  std::set<TensorId> found;
  for (const Step& step : program.steps) {
    if (!is_any<Dequantize, DequantizeBlocks, Cast>(step.op)) continue;
    const ProgramTensor& source = program[step.inputs[0]];
    const bool is_whole =
        source.whole != nullptr && bytes_of(source.whole->info()) == bytes_of(source.info);
    const auto is_long = [](int64_t size) { return size > 1; };
    if (source.constant && !is_whole && std::ranges::count_if(source.info.shape, is_long) > 1)
      found.insert(step.output);
  }
  for (const Step& step : program.steps) {
    if (is_any<Binary>(step.op)) continue;
    for (const TensorId input : step.inputs) found.erase(input);
  }
  return found;
}

}  // namespace

void fold_widening(Program& program, WeightCache& cache) {
  // The tracer has had its say on the views of other constants, and left those that enlarge them.
  const std::set<TensorId> positions = widened_positions(program);
  std::set<TensorId> folded;
  for (Step& step : program.steps) {
    if (step.inputs.empty() || positions.contains(step.output)) continue;
    const bool follows = folded.contains(step.inputs[0]);
    const TensorInfo& first = program[step.inputs[0]].info;
    const bool is_half_cast =
        is_any<Cast>(step.op) && is_half(first.type) && has_distinct_elements(first);
    // A Slice may differ from one input size to the next, as that of a table of positions does.
    const bool keeps_all = is_any<Cast>(step.op) || (is_view(step.op) && !is_any<Slice>(step.op));
    const bool is_foldable =
        is_any<Dequantize, DequantizeBlocks>(step.op) || is_half_cast || (follows && keeps_all);
    if (!is_foldable) continue;
    std::vector<Tensor> inputs;
    for (const TensorId input : step.inputs) {
      if (program[input].constant) inputs.push_back(*program[input].constant);
    }
    if (inputs.size() < step.inputs.size()) continue;
    for (const TensorId input : step.inputs) program.assumptions.pin_elements(input);
    folded.insert(step.output);
    const Tensor result =
        is_view(step.op) ? constant_view(step.op, inputs[0])
                         : computed_once(step.op, inputs, dense(program[step.output].info), cache);
    program[step.output] = {result.info(), result};
    step = {};
  }
}

}  // namespace tilewise
