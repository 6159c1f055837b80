// Types are settled before the sizes are, and stay when a plan is re-bound. So a product is judged
// by its weights: it takes 16-bit floats if that is its best format for an input of middling size.
#include "cpu/half_storage.h"

#include <algorithm>

#include "core/element.h"
#include "cpu/conv/depthwise.h"
#include "cpu/elementwise/f16_map.h"
#include "cpu/offers.h"
#include "ops/traits.h"

namespace tilewise::cpu {
namespace {

/// A narrow tensor rules Winograd out, so the size is one that Winograd's tiles divide.
constexpr int64_t middling_side = 60;
/// A larger average needs more than a sum in float32.
constexpr int64_t most_f16_pool_taps = 1 << 12;

Window middling_window(int64_t kernel, int64_t stride, int64_t dilation) {
  Window window{.output = middling_side, .kernel = kernel, .stride = stride, .dilation = dilation};
  window.input = window.position(middling_side - 1) + window.extent();
  return window;
}

/// A deconvolution is judged by its largest phase, and a MatMul as a 1x1 convolution.
ConvShape middling_shape(const Request& request) {
  const Dims& weights = request.input(1).shape;
  if (const auto* op = std::get_if<Conv2d>(&request.op)) {
    return {.groups = op->groups,
            .group_inputs = weights[1],
            .group_outputs = weights[0] / op->groups,
            .y = middling_window(weights[2], op->stride.height, op->dilation.height),
            .x = middling_window(weights[3], op->stride.width, op->dilation.width)};
  }
  if (const auto* op = std::get_if<Deconv2d>(&request.op)) {
    return {.groups = op->groups,
            .group_inputs = weights[0] / op->groups,
            .group_outputs = weights[1],
            .y = middling_window(ceil_div(weights[2], op->stride.height), 1, 1),
            .x = middling_window(ceil_div(weights[3], op->stride.width), 1, 1)};
  }
  return {.group_inputs = weights[weights.size() - 2],
          .group_outputs = weights.back(),
          .y = middling_window(1, 1, 1),
          .x = middling_window(1, 1, 1)};
}

/// The 16-bit float that the precision is named for, or else float32.
DType type_named_by(Precision precision) {
  if (precision == Precision::bf16) return DType::bf16;
  return precision == Precision::f16 ? DType::f16 : DType::f32;
}

bool is_product_of_floats(const Request& request, DType half) {
  if (!is_any<Conv2d, Deconv2d, MatMul>(request.op) || !request.has_trained_weights) return false;
  const DType weights = request.input(1).type;
  const bool packs_narrow_weights =
      is_any<MatMul>(request.op) && is_among(weights, {DType::f16, half});
  const bool has_float_bias = request.operand_count() < 3 || request.input(2).type == DType::f32;
  return (weights == DType::f32 || packs_narrow_weights) && has_float_bias &&
         request.has_inputs_of({DType::f32, half, weights}) &&
         is_among(request.input(0).type, {DType::f32, half});
}

}  // namespace

std::optional<DType> half_storage_of(const Machine& machine) {
  const DType half = type_named_by(machine.precision);
  if (!is_half(half) || half_gemm_kernels(machine).empty()) return std::nullopt;
  return half;
}

bool gains_by_halves(const Machine& machine, const Request& request) {
  const DType half = type_named_by(machine.precision);
  if (!is_product_of_floats(request, half)) return false;
  if (half == DType::f16 && !request.fusion.factors_fit_f16) return false;
  ConvShape shape = middling_shape(request);
  if (shape.groups > 1 && has_f16_depthwise(machine, shape)) return true;
  shape.has_trained_weights = true;
  shape.types.factors_fit_f16 = half == DType::f16;
  const ConvAlgorithms algorithms = conv_algorithms(machine, shape);
  return is_half_format(std::ranges::min_element(algorithms, {}, &ConvAlgorithm::cost)->format);
}

bool needs_half_kernel(const Machine& machine, const Request& request) {
  const DType half = type_named_by(machine.precision);
  if (!is_half(half) || !is_product_of_floats(request, half)) return false;
  if (half == DType::f16 && !half_storage_of(machine)) return false;
  return has_halves(gemm_types_of(request)) ||
         (is_half(request.input(1).type) && gains_by_halves(machine, request));
}

bool has_f16_form(const Machine& machine, const Request& request) {
  if (machine.precision != Precision::f16 || machine.f16_kernels == nullptr) return false;
  if (!request.has_inputs_of({DType::f32, DType::f16}) || !request.fusion.empty() ||
      !is_among(request.output().type, {DType::f32, DType::f16})) {
    return false;
  }
  if (const auto* pool = std::get_if<Pool2d>(&request.op))
    return pool->kernel.height * pool->kernel.width <= most_f16_pool_taps;
  return f16_elementwise_applies(request);
}

Offers f16_map_offers(const Machine& machine, const Request& request) {
  if (!has_f16_form(machine, request)) return {};
  if (request.has_inputs_of({DType::f32}) && request.output().type == DType::f32) return {};
  if (is_any<Pool2d>(request.op)) return f16_pool_offers(machine);
  return f16_elementwise_offers(machine, request);
}

}  // namespace tilewise::cpu
