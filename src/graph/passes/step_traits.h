// The questions about an operator that several passes ask.
#pragma once

#include <algorithm>

#include "ops/movement.h"

namespace tilewise {

template <typename T>
bool is_among(T value, std::initializer_list<T> values) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

template <typename... Operators>
bool is_any(const Operator& op) {
  return (std::holds_alternative<Operators>(op) || ...);
}

inline bool is_binary(const Operator& op, Binary::Function function) {
  const auto* binary = std::get_if<Binary>(&op);
  return binary != nullptr && binary->function == function;
}

inline bool only_moves_data(const Operator& op) {
  return is_view(op) || is_any<Copy, Pad, Concat, Gather, GatherElements, Where>(op);
}

/// A Unary itself, or the activation of another operator.
inline Unary last_function(const Operator& op) {
  const auto find = [](const auto& each) -> Unary {
    if constexpr (requires { each.activation; }) return each.activation;
    return {};
  };
  const auto* unary = std::get_if<Unary>(&op);
  return unary != nullptr ? *unary : std::visit(find, op);
}

}  // namespace tilewise
