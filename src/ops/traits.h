// The questions about an operator that passes and back ends ask. One table answers them.
#pragma once

#include <tilewise/operators.h>

#include <algorithm>
#include <string_view>

namespace tilewise {

enum class OperatorKind : uint8_t {
  view,           ///< its output can share its input's memory
  copy,           ///< it puts its inputs' elements in fixed places
  selection,      ///< it picks elements by the values of another input
  elementwise,    ///< arithmetic, which can be chained
  product,        ///< a convolution, deconvolution or MatMul of floats
  normalization,  ///< it takes away the scale of its input
  ranking,        ///< it orders or tests its input's elements
  other,
};

struct OperatorTraits {
  std::string_view name;
  OperatorKind kind;
};

const OperatorTraits& traits_of(const Operator& op);

template <typename T>
bool is_among(T value, std::initializer_list<T> values) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

template <typename... Operators>
bool is_any(const Operator& op) {
  return (std::holds_alternative<Operators>(op) || ...);
}

inline bool is(OperatorKind kind, const Operator& op) { return traits_of(op).kind == kind; }
inline bool is_view(const Operator& op) { return is(OperatorKind::view, op); }
inline bool is_elementwise(const Operator& op) { return is(OperatorKind::elementwise, op); }
/// Each output element follows from the inputs' elements at its own place, for any types.
inline bool maps_elements(const Operator& op) {
  return is_any<Unary, Binary, Where, Cast, Quantize, Dequantize>(op);
}
inline bool is_view_or_copy(const Operator& op) {
  return is_view(op) || is(OperatorKind::copy, op);
}

inline bool only_moves_data(const Operator& op) {
  return is_view_or_copy(op) || is(OperatorKind::selection, op);
}

inline bool is_binary(const Operator& op, Binary::Function function) {
  const auto* binary = std::get_if<Binary>(&op);
  return binary != nullptr && binary->function == function;
}

/// Where a product has its optional bias among its inputs.
inline size_t bias_index(const Operator& op) { return is_any<BlockMatMul>(op) ? 4 : 2; }

/// The fused activation. Null for an operator that has none.
Unary* activation_of(Operator& op);
/// A Unary itself, or the activation of another operator.
Unary last_function(const Operator& op);

// As ==, but these tell the two zeros apart in a number that may become an output.
bool are_identical(const Unary& a, const Unary& b);
bool are_identical(const Operator& a, const Operator& b);

}  // namespace tilewise
