#include "graph/passes/patterns.h"

#include <cmath>

#include "reference/numbers.h"

namespace tilewise {

TensorId Patterns::through(TensorId id, Unary::Function function) const {
  const auto* unary = maker<Unary>(id);
  return unary != nullptr && unary->function == function ? inputs(id)[0] : absent;
}

TensorId Patterns::through(TensorId id, Binary::Function function, double number) const {
  const auto is_it = [&](TensorId operand) {
    return std::abs(this->number(operand).value_or(NAN) - number) < 2e-7;
  };
  const auto [a, b] = operands(id, function);
  if (is_it(b)) return a;
  return function != Binary::Function::divide && is_it(a) ? b : absent;
}

std::array<TensorId, 2> Patterns::operands(TensorId id, Binary::Function function) const {
  const auto* binary = maker<Binary>(id);
  if (binary == nullptr || binary->function != function ||
      binary->activation.function != Unary::Function::identity) {
    return {absent, absent};
  }
  return {inputs(id)[0], inputs(id)[1]};
}

std::optional<Patterns::Scaled> Patterns::scaled(TensorId id) const {
  const auto with = [&](TensorId x, std::optional<double> factor) -> std::optional<Scaled> {
    if (!factor || (*program_)[x].info.shape != (*program_)[id].info.shape) return std::nullopt;
    return Scaled{x, *factor};
  };
  if (const auto [x, by] = operands(id, Binary::Function::divide); x != absent) {
    const std::optional<double> divisor = number(by);
    return with(x, divisor ? std::optional(1 / *divisor) : std::nullopt);
  }
  const auto [a, b] = operands(id, Binary::Function::multiply);
  const std::optional<Scaled> found = with(a, number(b));
  return found ? found : with(b, number(a));
}

TensorId Patterns::with_nan_as_zero(TensorId id) const {
  if (maker<Where>(id) == nullptr) return absent;
  const TensorIds& choice = inputs(id);
  const auto [a, b] =
      operands(through(choice[0], Binary::Function::bit_xor, 1), Binary::Function::equal);
  const TensorId x = choice[2];
  const bool keeps_shape = (*program_)[x].info.shape == (*program_)[id].info.shape;
  return a == x && b == x && keeps_shape && number(choice[1]) == 0 ? x : absent;
}

std::optional<double> Patterns::number(TensorId id) const {
  if (id == absent || (*program_)[id].info.elements() != 1) return std::nullopt;
  const Tensor* constant = program_->read_constant(id);
  return constant != nullptr ? std::optional(reference::read(*constant)[0]) : std::nullopt;
}

}  // namespace tilewise
