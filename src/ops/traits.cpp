#include "ops/traits.h"

#include <cmath>

namespace tilewise {

const OperatorTraits& traits_of(const Operator& op) {
  using enum OperatorKind;
  // In the order of the variant.
  static constexpr OperatorTraits table[] = {
      {"Unary", elementwise},
      {"Binary", elementwise},
      {"Where", selection},
      {"Cast", other},
      {"Conv2d", product},
      {"Deconv2d", product},
      {"MatMul", product},
      {"WinogradInputTransform", other},
      {"WinogradFilterTransform", other},
      {"WinogradOutputTransform", other},
      {"Pool2d", other},
      {"Reduce", other},
      {"Softmax", normalization},
      {"BatchNorm", normalization},
      {"InstanceNorm", normalization},
      {"LayerNorm", normalization},
      {"Copy", copy},
      {"Fill", other},
      {"Pad", copy},
      {"Concat", copy},
      {"Gather", selection},
      {"Reshape", view},
      {"Transpose", view},
      {"Slice", view},
      {"Expand", view},
      {"Resize", other},
      {"CumulativeSum", other},
      {"TopIndices", ranking},
      {"GridSample", other},
      {"RoiAlign", other},
      {"NonMaxSuppression", ranking},
      {"GatherElements", selection},
      {"ScatterElements", other},
      {"Reinterpret", view},
      {"Quantize", other},
      {"Dequantize", other},
      {"Lookup", other},
      {"QuantizedConv2d", other},
      {"QuantizedDeconv2d", other},
      {"QuantizedMatMul", other},
      {"QuantizedBinary", other},
      {"QuantizedPool2d", other},
      {"Warp", other},
      {"NonlinearFilter", other},
      {"Gradient", other},
      {"Polar", other},
      {"MeanAndDeviation", other},
      {"Extrema", other},
      {"PyramidDown", other},
      {"OpticalFlow", other},
      {"Preprocess", other},
      {"Recurrent", other},
      {"CountNonZero", ranking},
      {"NonZeroIndices", ranking},
      {"Attention", other},
      {"RotaryEmbedding", other},
      {"GatedActivation", other},
      {"DequantizeBlocks", other},
      {"BlockMatMul", other},
      {"ScaledMultiply", other},
      {"LocalResponseNorm", other},
      {"CropAndResize", other},
      {"ExtremaLocations", other},
  };
  static_assert(std::size(table) == std::variant_size_v<OperatorVariant>);
  return table[op.index()];
}

Unary* activation_of(Operator& op) {
  const auto find = [](auto& each) -> Unary* {
    if constexpr (requires { each.activation; }) return &each.activation;
    return nullptr;
  };
  return std::visit(find, op);
}

Unary last_function(const Operator& op) {
  const auto find = [](const auto& each) -> Unary {
    if constexpr (requires { each.activation; }) return each.activation;
    return {};
  };
  const auto* unary = std::get_if<Unary>(&op);
  return unary != nullptr ? *unary : std::visit(find, op);
}

bool are_identical(const Unary& a, const Unary& b) {
  return a == b && std::signbit(a.alpha) == std::signbit(b.alpha) &&
         std::signbit(a.beta) == std::signbit(b.beta);
}

bool are_identical(const Operator& a, const Operator& b) {
  const auto stores_negative = [](const auto& op) {
    const std::optional<Scalar>* value = nullptr;
    if constexpr (requires { op.value.has_value(); }) value = &op.value;
    if constexpr (requires { op.outside_value.has_value(); }) value = &op.outside_value;
    const double* real = value != nullptr && *value ? std::get_if<double>(&**value) : nullptr;
    return real != nullptr && std::signbit(*real);
  };
  return a == b && std::visit(stores_negative, a) == std::visit(stores_negative, b) &&
         are_identical(last_function(a), last_function(b));
}

}  // namespace tilewise
