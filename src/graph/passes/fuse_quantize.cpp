#include "graph/passes/fuse_quantization.h"
#include "graph/passes/lookup_table.h"
#include "graph/round_numbers.h"
#include "ops/movement.h"
#include "ops/quantized.h"
#include "ops/reduction.h"

namespace tilewise {
namespace {

bool is_clamp(const Unary& op) {
  return op.function == Unary::Function::relu || op.function == Unary::Function::clip;
}

bool is_global_average(const Reduce& op, const Dims& shape) {
  return op.function == Reduce::Function::mean && shape.size() == 4 &&
         kept_shape(op, shape) == Dims{shape[0], shape[1], 1, 1};
}

/// A calibrated scale has too many bits for a result to be exactly halfway between two steps.
bool allows_exact_ties(const Quantize& as) { return has_at_most_bits(as.quantization.scale, 8); }

/// The integer operators multiply by the reciprocal of the output's scale. With a scale such as 82,
/// that would round a tie the wrong way.
bool keeps_ties(const Quantize& as) {
  return !allows_exact_ties(as) || is_power_of_two(as.quantization.scale);
}

/// The same for the reciprocal of an average's count.
bool keeps_ties(const Quantize& as, const Pool2d& op) {
  const bool has_short_windows = op.ceil_mode || (!op.count_pads && op.pads != Pads2d{});
  const double count = static_cast<double>(op.kernel.height) * static_cast<double>(op.kernel.width);
  return !allows_exact_ties(as) || (!has_short_windows && is_power_of_two(count));
}

/// The quantised form of a step whose inputs are all dequantised, or `absent`.
TensorId from_integers(Rewriter& steps, const Step& step, const Unary& clamp, const Quantize& as) {
  TensorIds inputs = step.inputs;
  for (TensorId& input : inputs) {
    input = integers_of(steps, input);
    if (input == absent) return absent;
  }
  const auto emit = [&](const auto& op) {
    return steps.try_emit(step, Quantized{op, as.type, as.quantization}, inputs);
  };
  if (const auto* binary = std::get_if<Binary>(&step.op))
    return is_identity(binary->activation) ? emit(Binary{binary->function, clamp}) : absent;
  if (!is_identity(clamp)) return absent;
  steps.assumptions().pin_operator(step.origin);
  if (const auto* pool = std::get_if<Pool2d>(&step.op))
    return pool->function == Pool2d::Function::average && keeps_ties(as, *pool) ? emit(*pool)
                                                                                : absent;
  if (const auto* reduce = std::get_if<Reduce>(&step.op)) {
    const Dims shape = steps.info(inputs[0]).shape;
    if (!is_global_average(*reduce, shape)) return absent;
    steps.assumptions().pin_shape(inputs[0]);
    const Pool2d whole{Pool2d::Function::average, {shape[2], shape[3]}};
    const TensorId means = keeps_ties(as, whole) ? emit(whole) : absent;
    const Reshape as_reduced{steps.info(step.output).shape};
    return means == absent ? absent : steps.try_emit(step, as_reduced, {means});
  }
  if (!std::holds_alternative<Concat>(step.op) || steps.info(inputs[0]).type != as.type)
    return absent;
  return steps.try_emit(step, step.op, inputs, as.quantization);
}

/// What Quantize would make of a tensor after a clamp, if integer operators can make that.
TensorId stored_as(Rewriter& steps, TensorId id, const Unary& clamp, const Quantize& as,
                   int depth = 0) {
  constexpr int furthest_back = 16;
  if (steps.producer(id) == nullptr || depth > furthest_back) return absent;
  const Step step = *steps.producer(id);
  if (const std::optional<LookupTable> table = tabulate(steps, id))
    return look_up(steps, step, *table, clamp, as);
  if (!steps.has_one_reader(id) || !keeps_ties(as)) return absent;
  if (std::optional<Step> product = open_product(steps, id)) {
    const ProductParts parts = parts_of_product(product->op).value();
    *parts.type = as.type;
    *parts.quantization = as.quantization;
    *parts.activation = clamp;
    return steps.try_emit(step, product->op, product->inputs);
  }
  if (is_view(step.op)) {
    const TensorId whole = stored_as(steps, step.inputs[0], clamp, as, depth + 1);
    return whole == absent ? absent : steps.try_emit(step, step.op, {whole});
  }
  if (const auto* unary = std::get_if<Unary>(&step.op)) {
    const bool can_wait = is_clamp(*unary) && is_identity(clamp);
    return can_wait ? stored_as(steps, step.inputs[0], *unary, as, depth + 1) : absent;
  }
  return from_integers(steps, step, clamp, as);
}

}  // namespace

void fuse_quantize(Rewriter& steps) {
  steps.rebuild([&](const Step& step) {
    const auto* op = std::get_if<Quantize>(&step.op);
    const bool gives_bytes = op != nullptr && is_byte(op->type);
    const TensorId made = gives_bytes ? stored_as(steps, step.inputs[0], {}, *op) : absent;
    if (made == absent) return steps.append(step);
    steps.rename(step.output, made);
  });
}

}  // namespace tilewise
