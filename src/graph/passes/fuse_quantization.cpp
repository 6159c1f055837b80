#include "graph/passes/fuse_quantization.h"

#include <algorithm>

#include "graph/passes/passes.h"
#include "ops/quantized.h"

namespace tilewise {

std::optional<Dequantized> dequantized_from(const Rewriter& steps, TensorId id) {
  const Step* step = steps.producer<Dequantize>(id);
  if (step == nullptr || !is_byte(steps.info(step->inputs[0]).type)) return std::nullopt;
  const auto input = [&](size_t i) { return i < step->inputs.size() ? step->inputs[i] : absent; };
  return Dequantized{input(0), input(1), input(2)};
}

TensorId integers_of(const Rewriter& steps, TensorId id) {
  const std::optional<Dequantized> source = dequantized_from(steps, id);
  return source && source->scales == absent ? source->values : absent;
}

std::optional<ProductParts> parts_of_product(Operator& op) {
  const auto parts = [](auto* each) {
    return ProductParts{&each->type, &each->quantization, &each->op.activation};
  };
  if (auto* conv = std::get_if<Quantized<Conv2d>>(&op)) return parts(conv);
  if (auto* deconv = std::get_if<Quantized<Deconv2d>>(&op)) return parts(deconv);
  if (auto* matmul = std::get_if<Quantized<MatMul>>(&op)) return parts(matmul);
  return std::nullopt;
}

std::optional<Step> open_product(const Rewriter& steps, TensorId id) {
  if (steps.producer(id) == nullptr || !steps.has_one_reader(id)) return std::nullopt;
  Step product = *steps.producer(id);
  const std::optional<ProductParts> parts = parts_of_product(product.op);
  return parts && is_identity(*parts->activation) ? std::optional(product) : std::nullopt;
}

void fuse_quantization(Program& program, const Backend& backend) {
  const auto is_quantized = [](const TensorInfo& info) { return info.quantization.has_value(); };
  if (!has_any_tensor(program, is_quantized)) return;
  for (const auto walk : {sink_dequantize, fuse_products, fuse_quantize}) {
    remove_dead_steps(program);  // they would count as readers
    Rewriter steps(program, backend);
    walk(steps);
  }
}

}  // namespace tilewise
