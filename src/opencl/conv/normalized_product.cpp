#include "opencl/conv/normalized_product.h"

#include <algorithm>

#include "opencl/conv/gemm.h"
#include "ops/traits.h"

namespace tilewise::opencl {
namespace {

/// Whether the inputs from `first` on are constant vectors of float32, on the device.
bool has_constant_vectors(const Request& request, size_t first, int64_t size) {
  return std::ranges::all_of(std::span(request.inputs).subspan(first), [&](const Operand& input) {
    return input.constant && !input.constant->is_on_host() && input.info.type == DType::f32 &&
           input.info.shape == Dims{size} && input.info.is_dense();
  });
}

/// The product then finds the rows of the norm's input by the strides that it has for its output.
bool keeps_its_rows(const Request& norm, const TensorInfo& viewed) {
  const TensorInfo& input = norm.input(0);
  const int64_t depth = input.shape.back();
  const auto has_whole_rows = [&](const TensorInfo& info) {
    for (int axis = 0; axis < info.rank() - 1; ++axis) {
      const int64_t stride = info.strides[axis];
      if (info.shape[axis] != 1 && (stride <= 0 || stride % depth != 0)) return false;
    }
    return info.shape.back() == depth && info.strides.back() == 1;
  };
  return normalize_axis(std::get<LayerNorm>(norm.op).axis, input.rank()) == input.rank() - 1 &&
         same_layout(input, norm.output()) && has_whole_rows(input) && has_whole_rows(viewed);
}

/// Only Precision::f16 allows that the weights are rounded anew.
std::optional<Convolution> joinable_product(const Gpu& gpu, const Request& norm,
                                            const Request& product) {
  if (gpu.limits.warpgroups == 0 || !gpu.may_sum_halves || product.reports_overflow ||
      !product.inputs[1].constant || !product.has_trained_weights || product.fusion.residual ||
      product.input(1).rank() != 2 || norm.input(0).type != DType::f16 ||
      product.input(0).type != DType::f16 || !gpu.can_index(product) ||
      !keeps_its_rows(norm, product.input(0)) ||
      !has_constant_vectors(norm, 1, norm.input(0).shape.back()) ||
      !has_constant_vectors(product, 2, product.output().shape.back())) {
    return std::nullopt;
  }
  return convolution_of(gpu, product);
}

/// An optional input of which has_constant_vectors() holds.
Slot constant_vector(const Request& request, size_t index) {
  if (index >= request.inputs.size()) return {};
  const Tensor& vector = request.inputs[index].constant.value();
  const Place place = Buffer::place_of(vector);
  return Slot::held({Buffer::owner_of(vector), place.buffer}, DType::f32) + place.offset;
}

void build_normalized_product(const Request& norm, const Request& product, const Tiling& tiling,
                              Launches& launches, const Request& /*whole*/, WeightCache& cache) {
  const auto& op = std::get<LayerNorm>(norm.op);
  const Slot scale = constant_vector(norm, 1);
  const Slot shift = constant_vector(norm, 2);
  const Slot bias = constant_vector(product, 2);
  Convolution conv = convolution_of(launches, product);
  const int64_t rows = round_up(conv.channels, gemm_depth_step);
  const int64_t columns = round_up(conv.columns, tensor_core_column_step);
  abi::PackNormalizedParameters p{.matrix = {},
                                  .centers = !op.rms,
                                  .has_norm_scale = static_cast<bool>(scale),
                                  .has_shift = static_cast<bool>(shift),
                                  .has_bias = static_cast<bool>(bias)};
  p.matrix.rows = argument(conv.parts[0].weight_rows);
  p.matrix.columns = argument(Loops{{conv.columns, {conv.weight_column_stride}}});
  p.matrix.padded_rows = divisor(rows);
  p.matrix.padded_columns = divisor(columns);
  p.matrix.has_scale = !product.fusion.channel_scale.empty();
  const auto pack = [&](Launches& packing, const Packing& slots) {
    packing.add_for_types({"pack_normalized"}, p,
                          {slots.source, slots.target, slots.scale, scale, shift, bias}, columns);
  };
  // The plans that keep the packed weights keep those vectors too, so their places name them.
  std::string format = op.rms ? "rms norm" : "layer norm";
  for (const Slot& vector : {scale, shift, bias})
    format += formatted(" {}+{}", reinterpret_cast<uintptr_t>(vector.buffer.get()), vector.offset);
  const int64_t float_row = 2 * columns;  // in halves
  const Slot weights = packed_weights(launches, product, cache, format,
                                      rows * columns + 2 * float_row, DType::f16, pack);
  conv.bias =
      Slot::held(weights.buffer, DType::f32) + size_of(DType::f16) * (rows * columns + float_row);
  conv.norm = {static_cast<float>(op.epsilon), op.rms};
  add_gemm(launches, conv, {weights, columns}, tiling);
}

}  // namespace

std::optional<Offer> normalized_product_offer(const Gpu& gpu, std::span<const Request> requests) {
  if (requests.size() != 2 || !is_any<MatMul>(requests[1].op)) return std::nullopt;
  const Request& norm = requests[0];
  const std::optional<Convolution> conv = joinable_product(gpu, norm, requests[1]);
  if (!conv) return std::nullopt;
  const std::optional<Tiling> tiling =
      best_unsplit_tiling(gpu, *conv, [](Engine each) { return each == Engine::warpgroup_halves; });
  if (!tiling) return std::nullopt;
  constexpr double slowdown = 1.15;
  const double cost =
      slowdown * tiling->cost - least_cost(gpu, requests[1]) - cost_of_pass(gpu, norm.input(0));
  return make_offer(gpu, {"normalized_gemm"}, tiling->name(), cost,
                    std::bind_front(build_normalized_product, norm, requests[1], *tiling));
}

}  // namespace tilewise::opencl
