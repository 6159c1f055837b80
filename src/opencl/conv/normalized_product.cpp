#include "opencl/conv/normalized_product.h"

#include <cmath>
#include <ranges>

#include "opencl/conv/gemm.h"
#include "ops/traits.h"

namespace tilewise::opencl {
namespace {

/// Whether the inputs from `first` on are constant vectors of float32.
bool has_constant_vectors(const Request& request, size_t first, int64_t size) {
  return std::ranges::all_of(std::span(request.inputs).subspan(first), [&](const Operand& input) {
    return input.constant && input.info.type == DType::f32 && input.info.shape == Dims{size};
  });
}

/// The product then finds the rows of the norm's input by the strides that it has for its output.
bool keeps_its_rows(const Request& norm, const TensorInfo& viewed) {
  const TensorInfo& input = norm.input(0);
  const int64_t depth = input.shape.back();
  const auto has_whole_rows = [&](const TensorInfo& info) {
    const auto is_whole = [&](int axis) {
      return info.shape[axis] == 1 || (info.strides[axis] > 0 && info.strides[axis] % depth == 0);
    };
    return info.shape.back() == depth && info.strides.back() == 1 &&
           std::ranges::all_of(std::views::iota(0, info.rank() - 1), is_whole);
  };
  return normalize_axis(std::get<LayerNorm>(norm.op).axis, input.rank()) == input.rank() - 1 &&
         same_layout(input, norm.output()) && has_whole_rows(input) && has_whole_rows(viewed);
}

/// Only Precision::f16 allows that the weights are rounded anew.
std::optional<Convolution> joinable_product(const Gpu& gpu, const Request& norm,
                                            const Request& product) {
  if (gpu.limits.warpgroups == 0 || !gpu.may_sum_halves || product.reports_overflow ||
      !product.has_trained_weights || product.fusion.residual || product.input(1).rank() != 2 ||
      norm.input(0).type != DType::f16 || product.input(0).type != DType::f16 ||
      !gpu.can_index(product) || !keeps_its_rows(norm, product.input(0)) ||
      !has_constant_vectors(norm, 1, norm.input(0).shape.back()) ||
      !has_constant_vectors(product, 2, product.output().shape.back())) {
    return std::nullopt;
  }
  return convolution_of(gpu, product);
}

/// As pack_normalized.cl takes them.
struct FoldedTerms {
  FoldedTerms(const Request& norm, const Request& product) {
    const auto append = [&](const Request& request, size_t index, int64_t size, float otherwise) {
      const std::vector<float> part =
          index < request.inputs.size() ? request.inputs[index].constant.value().to_vector<float>()
                                        : std::vector(size, otherwise);
      values.insert(values.end(), part.begin(), part.end());
    };
    append(norm, 1, norm.input(0).shape.back(), 1);
    for (const float factor : values) gain = std::max(gain, 2 * std::abs(factor));
    for (float& factor : values) factor /= gain;
    append(norm, 2, norm.input(0).shape.back(), 0);
    append(product, 2, product.output().shape.back(), 0);
  }

  /// It is taken out of the scale, so that the weights stay in the range of float16.
  float gain = std::numeric_limits<float>::min();
  std::vector<float> values;
};

void build_normalized_product(const Request& norm, const Request& product, const Tiling& tiling,
                              Launches& launches, const Request& /*whole*/, WeightCache& cache) {
  const auto& op = std::get<LayerNorm>(norm.op);
  const FoldedTerms terms(norm, product);
  Convolution conv = convolution_of(launches, product);
  const int64_t rows = round_up(conv.channels, gemm_depth_step);
  const int64_t columns = round_up(conv.columns, tensor_core_column_step);
  abi::PackNormalizedParameters p{.matrix = {}, .centers = !op.rms};
  p.matrix.rows = argument(conv.parts[0].weight_rows);
  p.matrix.columns = argument(Loops{{conv.columns, {conv.weight_column_stride}}});
  p.matrix.padded_rows = divisor(rows);
  p.matrix.padded_columns = divisor(columns);
  p.matrix.has_scale = !product.fusion.channel_scale.empty();
  const auto pack = [&](Launches& packing, const Packing& slots) {
    packing.add_for_types({"pack_normalized"}, p,
                          {slots.source, slots.target, slots.scale, packing.table(terms.values)},
                          columns);
  };
  const std::string format = (op.rms ? "rms norm " : "layer norm ") +
                             std::string(reinterpret_cast<const char*>(terms.values.data()),
                                         terms.values.size() * sizeof(float));
  constexpr int64_t bias_rows = sizeof(float) / 2;
  const Slot weights = packed_weights(launches, product, cache, format,
                                      (rows + bias_rows) * columns, DType::f16, pack);
  conv.bias = Slot::held(weights.buffer, DType::f32) + 2 * rows * columns;
  conv.norm = {terms.gain, static_cast<float>(op.epsilon), op.rms};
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
  constexpr double slowdown = 1.12;
  const double cost =
      slowdown * tiling->cost - least_cost(gpu, requests[1]) - cost_of_pass(gpu, norm.input(0));
  return make_offer(gpu, {"normalized_gemm"}, tiling->name(), cost,
                    std::bind_front(build_normalized_product, norm, requests[1], *tiling));
}

}  // namespace tilewise::opencl
