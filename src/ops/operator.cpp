#include <tilewise/operators.h>

namespace tilewise {

Operator::Operator() = default;
Operator::Operator(const Operator& other) = default;
Operator::Operator(Operator&& other) noexcept = default;
Operator& Operator::operator=(const Operator& other) = default;
Operator& Operator::operator=(Operator&& other) noexcept = default;
Operator::~Operator() = default;

bool Operator::operator==(const Operator& other) const {
  return static_cast<const OperatorVariant&>(*this) == static_cast<const OperatorVariant&>(other);
}

}  // namespace tilewise
