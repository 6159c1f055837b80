// Types are settled before the sizes are, and stay when a plan is re-bound. So a product is judged
// by its weights: it takes bfloat16 if that is its best format for an input of middling size.
#include "cpu/bfloat_storage.h"

#include <algorithm>

#include "core/element.h"
#include "cpu/conv/algorithm.h"
#include "ops/traits.h"

namespace tilewise::cpu {
namespace {

constexpr int64_t middling_side = 28;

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

bool is_product_of_floats(const Request& request) {
  if (!is_any<Conv2d, Deconv2d, MatMul>(request.op) || !request.has_trained_weights) return false;
  const DType weights = request.input(1).type;
  const bool has_float_bias = request.operand_count() < 3 || request.input(2).type == DType::f32;
  return (weights == DType::f32 || (is_half(weights) && is_any<MatMul>(request.op))) &&
         has_float_bias && request.has_inputs_of({DType::f32, DType::bf16, weights}) &&
         request.input(0).type != DType::f16;
}

}  // namespace

bool gains_by_bfloats(const Machine& machine, const Request& request) {
  if (!is_product_of_floats(request)) return false;
  ConvShape shape = middling_shape(request);
  shape.has_trained_weights = true;
  const ConvAlgorithms algorithms = conv_algorithms(machine, shape);
  return std::ranges::min_element(algorithms, {}, &ConvAlgorithm::cost)->format == GemmFormat::bf16;
}

bool needs_bfloat_kernel(const Machine& machine, const Request& request) {
  if (machine.precision != Precision::bf16 || !is_product_of_floats(request)) return false;
  return has_bfloats(gemm_types_of(request)) ||
         (is_half(request.input(1).type) && gains_by_bfloats(machine, request));
}

}  // namespace tilewise::cpu
