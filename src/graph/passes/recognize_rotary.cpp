// x * cos + concat(-second half of x, first half of x) * sin, as Hugging Face's models have it.
#include "graph/passes/passes.h"
#include "graph/passes/patterns.h"
#include "ops/movement.h"

namespace tilewise {
namespace {

/// Whether the tensor is that half of x's last axis.
bool is_half_of(const Rewriter& rewriter, TensorId id, TensorId x, int half) {
  const Step* slice = id != absent ? rewriter.producer<Slice>(id) : nullptr;
  if (slice == nullptr || slice->inputs[0] != x) return false;
  const TensorInfo whole = dense(rewriter.info(x));
  const int64_t size = whole.shape.back() / 2;
  const View expected = sliced(whole, -1, half * size, (half + 1) * size);
  const View view = view_of(slice->op, whole).value();
  return whole.shape.back() % 2 == 0 && view.info == expected.info &&
         view.offset == expected.offset;
}

bool has_halves_turned(const Rewriter& rewriter, const Patterns& made, TensorId id, TensorId x) {
  const auto* concat = made.maker<Concat>(id);
  if (concat == nullptr || made.inputs(id).size() != 2 ||
      rewriter.info(id).shape != rewriter.info(x).shape) {
    return false;
  }
  const TensorIds& parts = made.inputs(id);
  return is_half_of(rewriter, made.through(parts[0], Unary::Function::negate), x, 1) &&
         is_half_of(rewriter, parts[1], x, 0);
}

/// x, cos and sin, or nothing.
TensorIds rotary_inputs(const Rewriter& rewriter, const Patterns& made, TensorId id) {
  const std::array terms = made.operands(id, Binary::Function::add);
  for (const int term : {0, 1}) {
    const std::array straight = made.operands(terms[term], Binary::Function::multiply);
    const std::array turned = made.operands(terms[1 - term], Binary::Function::multiply);
    for (const auto& [x, other] : {std::pair(0, 0), {0, 1}, {1, 0}, {1, 1}}) {
      if (straight[x] != absent && has_halves_turned(rewriter, made, turned[other], straight[x]))
        return {straight[x], straight[1 - x], turned[1 - other]};
    }
  }
  return {};
}

}  // namespace

void recognize_rotary(Program& program, const Backend& backend,
                      const Sensitivities& sensitivities) {
  Rewriter rewriter(program, backend);
  const Patterns made(program, rewriter);
  for (Step& step : program.steps) {
    const TensorIds inputs = rotary_inputs(rewriter, made, step.output);
    if (inputs.empty() || sensitivities[step.output] == Sensitivity::decisive) continue;
    const int64_t size = rewriter.info(inputs[0]).shape.back();
    const Dims& table = rewriter.info(inputs[1]).shape;
    if (table.empty() || table.back() != size) continue;
    const Step rotary{step.name, RotaryEmbedding{size}, inputs, step.output};
    const auto keeps_size = [size](Infos x) { return x[0].shape.back() == size; };
    if (rewriter.rely_on(keeps_size, {inputs[0]}) && rewriter.can_run(rotary)) step = rotary;
  }
}

}  // namespace tilewise
