#include "graph/passes/fuse_quantization.h"
#include "ops/movement.h"
#include "ops/window.h"

namespace tilewise {
namespace {

/// ONNX's integers are plain, so a tensor loses its quantisation and is given it again.
bool cancel_labels(Rewriter& steps, const Step& step) {
  if (!std::holds_alternative<Reinterpret>(step.op)) return false;
  const Step* before = steps.producer<Reinterpret>(step.inputs[0]);
  if (before == nullptr ||
      steps.info(before->inputs[0]).quantization != steps.info(step.output).quantization)
    return false;
  steps.rename(step.output, before->inputs[0]);
  return true;
}

/// The maximum of nothing is -infinity, which no integer stands for. Between the first window and
/// the last, only one whose taps straddle the input could miss it.
bool always_covers_input(const Window& window) {
  const auto covers = [&](int64_t out) { return window.tap_count(out, /*count_pads=*/false) > 0; };
  return window.dilation <= window.input && covers(0) && covers(window.output - 1);
}

/// Whether that holds for an input of any size.
bool covers_any_input(const Pool2d& op) {
  return op.dilation == Size2d{} && std::max(op.pads.top, op.pads.bottom) < op.kernel.height &&
         std::max(op.pads.left, op.pads.right) < op.kernel.width;
}

/// Whether it is a Resize that takes each output from the input, at any size.
bool only_repeats(const Operator& op) {
  const auto* resize = std::get_if<Resize>(&op);
  return resize != nullptr && resize->mode == Resize::Mode::nearest &&
         resize->coordinates != Resize::Coordinates::crop;
}

/// The operator that does the same to a quantised tensor, exactly.
std::optional<Operator> on_integers(const Operator& op, const TensorInfo& x) {
  if (const auto* pad = std::get_if<Pad>(&op)) {
    if (fill_value(pad->value, {}) != ElementBytes{}) return std::nullopt;
    return Pad{pad->amounts, pad->mode};
  }
  if (const auto* pool = std::get_if<Pool2d>(&op)) {
    const Window2d window = window_of(*pool, x.shape);
    if (pool->function != Pool2d::Function::max || !always_covers_input(window.y) ||
        !always_covers_input(window.x))
      return std::nullopt;
    return Quantized{*pool, x.type, x.quantization.value()};
  }
  if (is_view(op) || is_any<Gather>(op) || only_repeats(op)) return op;
  return std::nullopt;
}

/// Scales and zero points for each channel follow only a view of weights, such as Gemm's transpose.
bool can_move_scales(const Rewriter& steps, const Dequantized& source, const Operator& op) {
  return is_view(op) && steps.constant(source.values) != nullptr &&
         steps.constant(source.scales) != nullptr &&
         (source.zero_points == absent || steps.constant(source.zero_points) != nullptr);
}

bool move_before_dequantize(Rewriter& steps, const Step& step) {
  const auto source = step.inputs.empty() ? std::nullopt : dequantized_from(steps, step.inputs[0]);
  if (!source) return false;
  if (!is_view(step.op) && !only_repeats(step.op)) steps.assumptions().pin_operator(step.origin);
  if (const auto* pool = std::get_if<Pool2d>(&step.op); pool != nullptr && !covers_any_input(*pool))
    steps.assumptions().pin_shape(source->values);
  const std::optional<Operator> op = on_integers(step.op, steps.info(source->values));
  if (!op || (source->scales != absent && !can_move_scales(steps, *source, *op))) return false;
  TensorIds inputs = step.inputs;
  inputs[0] = source->values;
  Step dequantize{step.name, Dequantize{}, {steps.try_emit(step, *op, inputs)}, step.output};
  if (dequantize.inputs[0] == absent) return false;
  for (const TensorId parameter : {source->scales, source->zero_points}) {
    if (parameter == absent) continue;
    const Expand to_all{steps.info(source->values).shape};
    const TensorId spread = steps.try_emit(step, to_all, {parameter});
    dequantize.inputs.push_back(steps.try_emit(step, *op, {spread}));
  }
  steps.append(dequantize);
  return true;
}

}  // namespace

void sink_dequantize(Rewriter& steps) {
  steps.rebuild([&](const Step& step) {
    if (!cancel_labels(steps, step) && !move_before_dequantize(steps, step)) steps.append(step);
  });
}

}  // namespace tilewise
