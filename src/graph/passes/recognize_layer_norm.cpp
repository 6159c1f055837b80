#include "core/strides.h"
#include "graph/passes/passes.h"
#include "graph/passes/patterns.h"

namespace tilewise {
namespace {

using enum Binary::Function;

/// What a tensor is the mean of, along the last axis.
TensorId averaged(const Program& program, const Patterns& made, TensorId id) {
  const auto* reduce = made.maker<Reduce>(id);
  if (reduce == nullptr || reduce->function != Reduce::Function::mean || !reduce->keep_dims ||
      reduce->axes.size() != 1) {
    return absent;
  }
  const int rank = program[id].info.rank();
  return normalize_axis(reduce->axes[0], rank) == rank - 1 ? made.inputs(id)[0] : absent;
}

struct Standardized {
  TensorId x;
  double epsilon;
};

/// The epsilon, for sqrt(mean(x * x) + epsilon).
std::optional<double> root_mean_square(const Program& program, const Patterns& made, TensorId root,
                                       TensorId x) {
  auto [variance, added] = made.operands(made.through(root, Unary::Function::sqrt), add);
  if (made.number(variance)) std::swap(variance, added);
  const auto [a, b] = made.operands(averaged(program, made, variance), multiply);
  const std::optional<double> epsilon = made.number(added);
  return x != absent && a == x && b == x && epsilon && *epsilon >= 0 ? epsilon : std::nullopt;
}

/// x / root or x * (1 / root), where the root is that of x's mean square.
std::optional<Standardized> rms_normalized(const Program& program, const Patterns& made,
                                           TensorId id) {
  const auto inverse_of = [&](TensorId inverse) {
    const auto [one, root] = made.operands(inverse, divide);
    return made.number(one) == 1 ? root : made.through(inverse, Unary::Function::reciprocal);
  };
  const auto [dividend, divisor] = made.operands(id, divide);
  const auto [a, b] = made.operands(id, multiply);
  for (const auto& [x, root] :
       {std::pair(dividend, divisor), {a, inverse_of(b)}, {b, inverse_of(a)}}) {
    if (const std::optional<double> epsilon = root_mean_square(program, made, root, x))
      return Standardized{x, *epsilon};
  }
  return std::nullopt;
}

/// d / sqrt(mean(d * d) + epsilon), where d is x - mean(x).
std::optional<Standardized> standardized(const Program& program, const Patterns& made,
                                         TensorId id) {
  const auto [deviation, root] = made.operands(id, divide);
  const auto [x, mean] = made.operands(deviation, subtract);
  if (x == absent || averaged(program, made, mean) != x) return std::nullopt;
  const std::optional<double> epsilon = root_mean_square(program, made, root, deviation);
  return epsilon ? std::optional(Standardized{x, *epsilon}) : std::nullopt;
}

/// The kernel may round unlike the separate steps. With no epsilon, the quotient can be exact.
bool may_join(const Standardized& found, Sensitivity quotient) {
  return quotient == Sensitivity::none || (quotient == Sensitivity::exact && found.epsilon > 0);
}

/// A 16-bit model rounds between the division and the scale, which must then stay apart.
void recognize_unscaled_rms_norm(Program& program, const Backend& backend,
                                 const Sensitivities& sensitivities) {
  Rewriter rewriter(program, backend);
  const Patterns made(program, rewriter);
  for (Step& step : program.steps) {
    const std::optional<Standardized> found = rms_normalized(program, made, step.output);
    if (!found || !may_join(*found, sensitivities[step.output]) || !rewriter.backend_fuses(step))
      continue;
    const Tensor ones({.shape = {program[found->x].info.shape.back()}});
    std::fill_n(ones.data<float>(), ones.info().elements(), 1.0F);
    const Step norm{step.name,
                    LayerNorm{.epsilon = static_cast<float>(found->epsilon), .rms = true},
                    {found->x, program.add_constant(ones)},
                    step.output};
    if (rewriter.can_run(norm)) step = norm;
  }
}

}  // namespace

void recognize_layer_norm(Program& program, const Backend& backend,
                          const Sensitivities& sensitivities) {
  const Rewriter rewriter(program, backend);
  const Patterns made(program, rewriter);
  for (Step& step : program.steps) {
    const auto replace = [&](LayerNorm op, TensorIds inputs) {
      const Dims& shape = program[step.output].info.shape;
      const bool fits = program[inputs[0]].info.shape == shape &&
                        program[inputs[1]].info.shape == Dims{shape.back()} &&
                        program[inputs.back()].info.shape == Dims{shape.back()};
      if (!fits || !rewriter.backend_fuses(step)) return;
      step.op = op;
      step.inputs = std::move(inputs);
    };
    for (const int side : {0, 1}) {
      const std::array factors = made.operands(step.output, multiply);
      const std::optional<Standardized> centred = standardized(program, made, factors[side]);
      const std::optional<Standardized> found =
          centred ? centred : rms_normalized(program, made, factors[side]);
      if (found && may_join(*found, sensitivities[factors[side]])) {
        replace({.epsilon = static_cast<float>(found->epsilon), .rms = !centred},
                {found->x, factors[1 - side]});
      }
      const std::array terms = made.operands(step.output, add);
      const auto* norm = made.maker<LayerNorm>(terms[side]);
      if (norm != nullptr && made.inputs(terms[side]).size() == 2 &&
          sensitivities[step.output] != Sensitivity::decisive) {
        const TensorIds& scaled = made.inputs(terms[side]);
        replace(*norm, {scaled[0], scaled[1], terms[1 - side]});
      }
    }
  }
  remove_dead_steps(program);
  recognize_unscaled_rms_norm(program, backend, sensitivities);
}

}  // namespace tilewise
