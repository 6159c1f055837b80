#include "graph/passes/passes.h"
#include "graph/passes/rewriter.h"

namespace tilewise {
namespace {

/// fold_affine() has done this for the other products.
bool fuse_bias(const Program& program, Rewriter& rewriter, Step& add) {
  for (const int side : {0, 1}) {
    if (rewriter.producer<BlockMatMul>(add.inputs[side]) == nullptr) continue;
    Step* product = rewriter.fusable_producer(add.inputs[side]);
    const TensorId bias = add.inputs[1 - side];
    if (product == nullptr || product->inputs.size() != bias_index(product->op) ||
        program[bias].info.shape != Dims{program[product->output].info.shape.back()}) {
      continue;
    }
    product->inputs.push_back(bias);
    rewriter.merge(*product, add);
    return true;
  }
  return false;
}

void fuse_residual(const Program& program, Rewriter& rewriter, Step& add, Sensitivity sum) {
  if (program[add.inputs[0]].info.shape != program[add.inputs[1]].info.shape) return;
  // If both sides could take it, the later one does, so that it need not move past the other.
  Step* chosen = nullptr;
  for (const TensorId input : add.inputs) {
    Step* producer = rewriter.fusable_producer(input);
    if (producer == nullptr || producer->fusion.residual) continue;
    if (!channel_axis(program, *producer) && !is_any<BlockMatMul>(producer->op)) continue;
    if (!may_reorder_sums(program, *producer, sum)) continue;
    if (chosen == nullptr || producer > chosen) chosen = producer;
  }
  if (chosen == nullptr) return;
  chosen->inputs.push_back(add.inputs[add.inputs[0] == chosen->output ? 1 : 0]);
  chosen->fusion.residual = true;
  rewriter.merge(*chosen, add);
}

}  // namespace

void fuse_epilogue(Program& program, const Backend& backend, const Sensitivities& sensitivities) {
  Rewriter rewriter(program, backend);
  for (Step& step : program.steps) {
    if (const auto* binary = std::get_if<Binary>(&step.op)) {
      if (binary->function == Binary::Function::add && !fuse_bias(program, rewriter, step))
        fuse_residual(program, rewriter, step, sensitivities[step.output]);
    } else if (std::holds_alternative<Unary>(step.op)) {
      if (Step* producer = rewriter.fusable_producer(step.inputs[0]))
        rewriter.merge(*producer, step);
    }
  }
}

}  // namespace tilewise
