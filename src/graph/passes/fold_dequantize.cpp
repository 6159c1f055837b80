#include <set>

#include "core/fail.h"
#include "graph/passes/passes.h"
#include "ops/movement.h"
#include "reference/numbers.h"
#include "reference/reference.h"

namespace tilewise {
namespace {

/// It is shared among plans, so that its packed forms are too.
Tensor dequantized(const std::vector<Tensor>& inputs, WeightCache& cache) {
  const Tensor& values = inputs[0];
  const Quantization& own = *values.info().quantization;
  std::string format = fmt::format("real {} {}", own.scale, own.zero_point);
  std::vector<float> parameters;  // the scales, and then the zero points
  for (const Tensor& input : std::span(inputs).subspan(1)) {
    const Tensor compact = without_broadcast(input);
    format += fmt::format(" {}", compact.shape());
    for (const double value : reference::read(compact))
      parameters.push_back(static_cast<float>(value));
  }
  const TensorInfo output{.shape = values.shape()};
  const WeightCache::Packed floats =
      cache.get(values, parameters, format, output.elements(), [&](float* target) {
        reference::evaluate(Dequantize{}, inputs, Tensor::borrow(output, target));
      });
  return Tensor::borrow(output, floats.get(), floats);
}

}  // namespace

void fold_dequantize(Program& program, WeightCache& cache) {
  // The tracer has had its say on the views of other constants, and left those that enlarge them.
  std::set<TensorId> folded;
  for (Step& step : program.steps) {
    const bool follows = is_view(step.op) && folded.contains(step.inputs[0]);
    if (!follows && !std::holds_alternative<Dequantize>(step.op)) continue;
    std::vector<Tensor> inputs;
    for (const TensorId input : step.inputs) {
      if (program[input].constant) inputs.push_back(*program[input].constant);
    }
    if (inputs.size() < step.inputs.size()) continue;
    for (const TensorId input : step.inputs) program.assumptions.pin_elements(input);
    folded.insert(step.output);
    const Tensor result = follows ? constant_view(step.op, inputs[0]) : dequantized(inputs, cache);
    program[step.output] = {result.info(), result};
    step = {};
  }
}

}  // namespace tilewise
