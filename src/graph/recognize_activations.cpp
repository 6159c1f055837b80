#include <cmath>
#include <numbers>

#include "graph/passes.h"
#include "graph/rewriter.h"
#include "reference/numbers.h"

namespace tilewise {
namespace {

/// Each member looks at how a tensor was made, and gives the tensor that it was made from, or
/// `absent` if it was made otherwise. Given `absent`, each gives `absent`.
struct Patterns {
  const Program& program;
  const Rewriter& rewriter;

  const Step* producer(TensorId id) const { return id == absent ? nullptr : rewriter.producer(id); }

  TensorId through(TensorId id, Unary::Function function) const {
    const Step* step = producer(id);
    const auto* unary = step != nullptr ? std::get_if<Unary>(&step->op) : nullptr;
    return unary != nullptr && unary->function == function ? step->inputs[0] : absent;
  }

  std::array<TensorId, 2> operands(TensorId id, Binary::Function function) const {
    const Step* step = producer(id);
    const auto* binary = step != nullptr ? std::get_if<Binary>(&step->op) : nullptr;
    if (binary == nullptr || binary->function != function ||
        binary->activation.function != Unary::Function::identity) {
      return {absent, absent};
    }
    return {step->inputs[0], step->inputs[1]};
  }

  bool is_number(TensorId id, double number) const {
    if (id == absent || program[id].info.elements() != 1) return false;
    const std::optional<Tensor>& constant = program[id].constant;
    return constant && std::abs(reference::read(*constant)[0] - number) < 2e-7;
  }

  TensorId through(TensorId id, Binary::Function function, double number) const {
    const auto [a, b] = operands(id, function);
    if (is_number(b, number)) return a;
    return function != Binary::Function::divide && is_number(a, number) ? b : absent;
  }

  /// The x of a product  x * gate, where `argument_of(gate)` is x too.
  template <typename ArgumentOf>
  TensorId gated(TensorId id, const ArgumentOf& argument_of) const {
    const auto [a, b] = operands(id, Binary::Function::multiply);
    if (argument_of(b) == a) return a;
    return argument_of(a) == b ? b : absent;
  }

  TensorId silu_argument(TensorId id) const {
    return gated(id, [&](TensorId gate) { return through(gate, Unary::Function::sigmoid); });
  }

  /// x * (erf(x / √2) + 1) * 0.5
  TensorId gelu_argument(TensorId id) const {
    using enum Binary::Function;
    return gated(through(id, multiply, 0.5), [&](TensorId gate) {
      return through(through(through(gate, add, 1), Unary::Function::erf), divide,
                     std::numbers::sqrt2);
    });
  }
};

}  // namespace

void recognize_activations(Program& program, const Backend& backend) {
  const Rewriter rewriter(program, backend);
  const Patterns patterns{program, rewriter};
  for (Step& step : program.steps) {
    const auto replace = [&](TensorId x, Unary::Function function) {
      if (x == absent || program[x].info.shape != program[step.output].info.shape) return;
      if (!rewriter.backend_fuses(step)) return;
      step.op = Unary{function};
      step.inputs = {x};
    };
    replace(patterns.silu_argument(step.output), Unary::Function::silu);
    replace(patterns.gelu_argument(step.output), Unary::Function::gelu);
  }
}

}  // namespace tilewise
