#include "ops/describe.h"

#include "core/fail.h"
#include "core/strides.h"
#include "ops/quantized.h"
#include "ops/traits.h"

namespace tilewise {
namespace {

// Each list is in the order of its enumeration.
constexpr std::string_view unary_names[] = {
    "Identity",   "Relu",      "Clip", "LeakyRelu", "HardSigmoid", "HardSwish", "Sigmoid",
    "Silu",       "Tanh",      "Gelu", "GeluTanh",  "Erf",         "Exp",       "Sqrt",
    "Reciprocal", "Negate",    "Abs",  "Log",       "Sin",         "Cos",       "Floor",
    "Ceil",       "Round",     "Elu",  "Softplus",  "Mish",        "Affine",    "ScaledTanh",
    "Softsign",   "Threshold", "Asin", "Acos",      "Atan"};
constexpr std::string_view binary_names[] = {
    "Add",       "Subtract", "Multiply", "Divide",      "Min",    "Max",   "Power",  "Modulo",
    "Remainder", "Equal",    "Less",     "LessOrEqual", "BitAnd", "BitOr", "BitXor", "PRelu"};
constexpr std::string_view pool_names[] = {"MaxPool2d", "AveragePool2d"};
constexpr std::string_view reduce_names[] = {"ReduceMean", "ReduceSum", "ReduceMin", "ReduceMax",
                                             "ReduceProduct"};

static_assert(std::size(unary_names) == static_cast<size_t>(Unary::Function::atan) + 1);
static_assert(std::size(binary_names) == static_cast<size_t>(Binary::Function::prelu) + 1);

template <typename Op>
std::string_view function_name(const Op& op, std::span<const std::string_view> names) {
  const auto index = static_cast<size_t>(op.function);
  return index < names.size() ? names[index] : "?";
}

}  // namespace

std::string_view name_of(const Operator& op) {
  if (const auto* unary = std::get_if<Unary>(&op)) return function_name(*unary, unary_names);
  if (const auto* binary = std::get_if<Binary>(&op)) return function_name(*binary, binary_names);
  if (const auto* pool = std::get_if<Pool2d>(&op)) return function_name(*pool, pool_names);
  if (const auto* reduce = std::get_if<Reduce>(&op)) return function_name(*reduce, reduce_names);
  if (const auto* norm = std::get_if<LayerNorm>(&op); norm != nullptr && norm->rms)
    return "RmsNorm";
  if (const auto* softmax = std::get_if<Softmax>(&op); softmax != nullptr && softmax->logarithm)
    return "LogSoftmax";
  if (const auto* sums = std::get_if<CumulativeSum>(&op); sums != nullptr && sums->multiplies)
    return "CumulativeProduct";
  return traits_of(op).name;
}

std::string label_of(std::string_view kind, std::string_view name) {
  return name.empty() ? std::string(kind) : formatted("{} \"{}\"", kind, name);
}

double flops_of(const Operator& op, std::span<const TensorInfo> inputs, const TensorInfo& output) {
  const auto flops = [](int64_t results, int64_t depth) {
    return 2 * static_cast<double>(results) * static_cast<double>(depth);
  };
  if (is_kind_of<Conv2d>(op)) {
    return flops(output.elements(), product(inputs[1].shape, 1, 4));
  }
  if (is_kind_of<Deconv2d>(op)) {
    return flops(inputs[0].elements(), product(inputs[1].shape, 1, 4));
  }
  if (is_kind_of<MatMul>(op) || is_any<BlockMatMul>(op))
    return flops(output.elements(), inputs[0].shape.back());
  if (is_any<Attention>(op)) {
    const int64_t keys = inputs[1].shape[inputs[1].rank() - 2];
    return flops(inputs[0].elements(), keys) + flops(output.elements(), keys);
  }
  if (is_any<Recurrent>(op)) return flops(inputs[0].elements(), inputs[1].shape.back());
  return 0;
}

}  // namespace tilewise
