#include "graph/passes/sensitivity.h"

#include <algorithm>

#include "backend/trained_weights.h"
#include "core/element.h"
#include "ops/traits.h"

namespace tilewise {
namespace {

/// Whether its results are irrational but for a few inputs, so that nobody expects whole numbers.
bool is_transcendental(const Operator& op) {
  using enum Unary::Function;
  return is_any<Softmax, Attention, InstanceNorm, LayerNorm, Recurrent>(op) ||
         is_among(last_function(op).function, {sigmoid, silu, tanh, gelu, gelu_tanh, erf, exp, sin,
                                               cos, softplus, mish, scaled_tanh, asin, acos, atan});
}

/// Whether its domain ends, or it has a pole, at an exact 0 or 1.
bool is_singular(const Operator& op) {
  using enum Unary::Function;
  return is_among(last_function(op).function, {sqrt, log, reciprocal, asin, acos}) ||
         is_binary(op, Binary::Function::power);
}

/// Whether it multiplies by trained weights, or reads integers that a quantiser has rounded.
bool hides_last_bits(const Program& program, const Step& step, Sensitivity of_output) {
  if (!step.inputs.empty() && program[step.inputs[0]].info.quantization) return true;
  if (is_any<BlockMatMul>(step.op)) return true;
  // A single product is rounded alike wherever it stands, so it can be compared with another.
  if (is_binary(step.op, Binary::Function::multiply) && of_output != Sensitivity::decisive)
    return looks_trained(program, step.inputs[0]) || looks_trained(program, step.inputs[1]);
  return is_any<Conv2d, Deconv2d, MatMul, LayerNorm>(step.op) &&
         looks_trained(program, step.inputs[1]);
}

Sensitivity of_inputs(const Program& program, const Step& step, Sensitivity of_output) {
  if (tests_for_nan(step)) return Sensitivity::none;
  if (is_discontinuous(program, step)) {
    const bool quantizes = step.is_incidental || is_any<Quantize>(step.op);
    return quantizes ? Sensitivity::exact : Sensitivity::decisive;
  }
  if (is_singular(step.op)) return std::max(of_output, Sensitivity::exact);
  if (of_output == Sensitivity::none || !is_float(program[step.output].info.type) ||
      (of_output == Sensitivity::exact && is_transcendental(step.op)) ||
      hides_last_bits(program, step, of_output)) {
    return Sensitivity::none;
  }
  return of_output;
}

}  // namespace

Sensitivities sensitivities_of(const Program& program) {
  Sensitivities found(program.tensors.size(), Sensitivity::none);
  for (const TensorId output : program.outputs)
    found[output] = program.feeds_later_segments ? Sensitivity::decisive : Sensitivity::exact;
  for (auto step = program.steps.rbegin(); step != program.steps.rend(); ++step) {
    const Sensitivity needed = of_inputs(program, *step, found[step->output]);
    for (const TensorId input : step->inputs) found[input] = std::max(found[input], needed);
  }
  return found;
}

bool is_discontinuous(const Program& program, const Step& step) {
  using U = Unary::Function;
  using enum Binary::Function;
  if (is_among(last_function(step.op).function, {U::floor, U::ceil, U::round, U::threshold}))
    return true;
  if (const auto* binary = std::get_if<Binary>(&step.op))
    return is_among(binary->function, {modulo, remainder, equal, less, less_or_equal});
  if (const auto* sample = std::get_if<GridSample>(&step.op))
    return sample->mode == Resize::Mode::nearest;
  if (is_any<Cast>(step.op)) return !is_float(program[step.output].info.type);
  return is(OperatorKind::ranking, step.op) || is_any<Quantize>(step.op);
}

bool tests_for_nan(const Step& step) {
  return is_binary(step.op, Binary::Function::equal) && step.inputs[0] == step.inputs[1];
}

bool looks_trained(const Program& program, TensorId id) {
  return program.is_constant_with(has_long_fractions, id);
}

bool may_reorder_sums(const Program& program, const Step& product, Sensitivity result) {
  return result == Sensitivity::none || is_any<BlockMatMul>(product.op) ||
         looks_trained(program, product.inputs[1]);
}

}  // namespace tilewise
