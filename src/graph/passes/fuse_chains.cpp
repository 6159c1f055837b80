#include "graph/passes/passes.h"
#include "graph/passes/rewriter.h"

namespace tilewise {
namespace {

/// The step as a link after whatever makes its input `operand`.
Link link_of(const Step& step, size_t operand) {
  if (const auto* unary = std::get_if<Unary>(&step.op)) return {.activation = *unary};
  const auto& binary = std::get<Binary>(step.op);
  return {binary.function, operand == 1, binary.activation};
}

}  // namespace

void fuse_chains(Program& program, const Backend& backend) {
  if (backend.longest_chain() == 0) return;
  Rewriter rewriter(program, backend);
  for (Step& step : program.steps) {
    if (!is_elementwise(step.op) || !rewriter.backend_fuses(step)) continue;
    for (size_t operand = 0; operand < step.inputs.size(); ++operand) {
      const TensorId input = step.inputs[operand];
      Step* producer = rewriter.sole_producer(input);
      if (producer == nullptr || !is_elementwise(producer->op)) continue;
      // A result that is broadcast would be computed many times over.
      if (program[input].info.shape != program[step.output].info.shape) continue;
      if (producer->fusion.chain.size() == backend.longest_chain()) continue;
      producer->fusion.chain.push_back(link_of(step, operand));
      if (step.inputs.size() == 2) producer->inputs.push_back(step.inputs[1 - operand]);
      rewriter.replace(*producer, step);
      break;
    }
  }
}

}  // namespace tilewise
