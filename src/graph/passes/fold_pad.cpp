#include "graph/passes/passes.h"
#include "graph/passes/rewriter.h"
#include "ops/movement.h"

namespace tilewise {
namespace {

/// What a Pad adds, if that is zeros around the height and width, and it crops nothing: after a
/// crop, a convolution's own pads would be zeros where the input had values.
std::optional<Pads2d> zero_pads(const Pad& op, const TensorInfo& input) {
  const Padding padding = padding_of(op, input);
  const auto& [kept, before, after] = padding;
  const bool zeros =
      op.mode == Pad::Mode::constant && fill_value(op.value, input) == ElementBytes{};
  if (!zeros || kept.info.shape != input.shape || input.elements() == 0) return std::nullopt;
  if (before[0] + before[1] + after[0] + after[1] != 0) return std::nullopt;
  return Pads2d{before[2], before[3], after[2], after[3]};
}

}  // namespace

void fold_pad(Program& program, const Backend& backend) {
  const Rewriter rewriter(program, backend);
  for (Step& step : program.steps) {
    auto* conv = std::get_if<Conv2d>(&step.op);
    const Step* before = conv != nullptr ? rewriter.producer(step.inputs[0]) : nullptr;
    const auto* pad = before != nullptr ? std::get_if<Pad>(&before->op) : nullptr;
    if (pad == nullptr || !rewriter.backend_fuses(step)) continue;
    program.assumptions.pin_operator(before->origin);
    const std::optional<Pads2d> pads = zero_pads(*pad, program[before->inputs[0]].info);
    if (!pads) continue;
    program.assumptions.pin_operator(step.origin);
    conv->pads.top += pads->top;
    conv->pads.left += pads->left;
    conv->pads.bottom += pads->bottom;
    conv->pads.right += pads->right;
    step.inputs[0] = before->inputs[0];
    step.fused.emplace_back("Pad");
  }
}

}  // namespace tilewise
