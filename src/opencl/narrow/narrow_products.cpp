#include "opencl/narrow/narrow_products.h"

#include "core/arithmetic.h"
#include "opencl/narrow/packed_matrix.h"

namespace tilewise::opencl {

bool has_dynamic_input(const Request& request) {
  const auto* op = std::get_if<BlockMatMul>(&request.op);
  return op != nullptr && op->input == BlockMatMul::Input::dynamic;
}

Unary activation_of_product(const Request& request) {
  const auto* op = std::get_if<BlockMatMul>(&request.op);
  return op != nullptr ? op->activation : std::get<MatMul>(request.op).activation;
}

std::optional<NarrowWeights> narrow_weights_for(const Gpu& gpu, const Request& request) {
  std::optional<NarrowWeights> weights = NarrowWeights::of(request);
  if (!weights || gpu.limits.work_group < abi::panel_quads) return std::nullopt;
  const auto is_in_reach = [&](const Operand& input) {
    return !input.constant || input.constant->is_on_host();
  };
  const auto last = request.inputs.begin() + (std::holds_alternative<MatMul>(request.op) ? 2 : 4);
  if (!std::all_of(request.inputs.begin() + 1, last, is_in_reach)) return std::nullopt;
  if (packed_bytes(*weights) > std::min(gpu.limits.allocation, 4 * largest_index)) {
    return std::nullopt;
  }
  if (has_dynamic_input(request)) {
    const int64_t rows = request.input(0).elements() / weights->depth;
    const int64_t bytes = rows * round_up(weights->depth, abi::step_depth);
    if (!gpu.can_index(request) || bytes > gpu.limits.allocation / 2) return std::nullopt;
  }
  return weights;
}

Offers narrow_offers(const Gpu& gpu, const Request& request, const NarrowWeights& weights) {
  const Layout innermost = Layout::innermost(request.output().rank() - 1);
  const bool is_dynamic = has_dynamic_input(request);
  Algorithm layouts{"",
                    {is_dynamic ? Layout::dense() : Layout::innermost(request.input(0).rank() - 1)},
                    innermost};
  layouts.inputs.resize(weights.bias.value_or(request.operand_count()), Layout::packed());
  if (weights.bias) layouts.inputs.push_back(Layout::dense());
  if (request.fusion.residual) layouts.inputs.push_back(innermost);
  Offers offers;
  offer_unpacking(gpu, request, weights, layouts, offers);
  if (!is_dynamic) offer_expanding(gpu, request, weights, layouts, offers);
  return offers;
}

}  // namespace tilewise::opencl
