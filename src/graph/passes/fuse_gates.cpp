#include "graph/passes/passes.h"
#include "graph/passes/patterns.h"

namespace tilewise {

void fuse_gates(Program& program, const Backend& backend) {
  Rewriter rewriter(program, backend);
  const Patterns made(program, rewriter);
  // The kernel takes rows, which is how a matrix product lies and a convolution may not.
  const auto comes_from_product = [&](TensorId id) {
    while (made.maker<Slice>(id) != nullptr) id = made.inputs(id)[0];
    return made.maker<MatMul>(id) != nullptr || made.maker<BlockMatMul>(id) != nullptr;
  };
  for (Step& step : program.steps) {
    const std::array factors = made.operands(step.output, Binary::Function::multiply);
    for (const int side : {0, 1}) {
      const auto* function = made.maker<Unary>(factors[side]);
      if (function == nullptr || !rewriter.has_one_reader(factors[side])) continue;
      const TensorId gate = made.inputs(factors[side])[0];
      const Step gated{
          step.name, GatedActivation{*function}, {gate, factors[1 - side]}, step.output};
      if (!comes_from_product(gate) || !rewriter.can_run(gated)) continue;
      step = gated;
      break;
    }
  }
}

}  // namespace tilewise
