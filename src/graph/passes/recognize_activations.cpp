#include <numbers>

#include "graph/passes/passes.h"
#include "graph/passes/patterns.h"

namespace tilewise {
namespace {

using enum Binary::Function;

TensorId silu_argument(const Patterns& made, TensorId id) {
  const auto [a, b] = made.operands(id, multiply);
  if (made.through(b, Unary::Function::sigmoid) == a) return a;
  return made.through(a, Unary::Function::sigmoid) == b ? b : absent;
}

/// x * (erf(x / √2) + 1) * 0.5, where the half may also go with either of the other factors.
TensorId gelu_argument(const Patterns& made, TensorId id) {
  const auto unhalved = [&](TensorId half) { return made.through(half, multiply, 0.5); };
  const auto gates = [&](TensorId gate, TensorId x) {
    const TensorId scaled = made.through(made.through(gate, add, 1), Unary::Function::erf);
    return x != absent && made.through(scaled, divide, std::numbers::sqrt2) == x;
  };
  const auto [a, b] = made.operands(id, multiply);
  const auto [c, d] = made.operands(unhalved(id), multiply);
  for (const auto& [first, second] : {std::pair(c, d), {unhalved(a), b}, {a, unhalved(b)}}) {
    if (gates(first, second)) return second;
    if (gates(second, first)) return first;
  }
  return absent;
}

}  // namespace

void recognize_activations(Program& program, const Backend& backend,
                           const Sensitivities& sensitivities) {
  const Rewriter rewriter(program, backend);
  const Patterns made(program, rewriter);
  for (Step& step : program.steps) {
    if (sensitivities[step.output] == Sensitivity::decisive) continue;
    const auto replace = [&](TensorId x, Unary::Function function) {
      if (x == absent || program[x].info.shape != program[step.output].info.shape) return;
      if (!rewriter.backend_fuses(step)) return;
      step.op = Unary{function};
      step.inputs = {x};
    };
    replace(silu_argument(made, step.output), Unary::Function::silu);
    replace(gelu_argument(made, step.output), Unary::Function::gelu);
  }
}

}  // namespace tilewise
