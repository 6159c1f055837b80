#include "opencl/conv/pooled_convolution.h"

#include "opencl/conv/gemm.h"

namespace tilewise::opencl {
namespace {

/// A last, odd row or column is left out.
bool takes_maxima_of_squares(const Request& request) {
  const auto* op = std::get_if<Pool2d>(&request.op);
  if (op == nullptr || op->function != Pool2d::Function::max) return false;
  const auto takes_pairs = [](const Window& w) {
    return w.kernel == 2 && w.stride == 2 && w.dilation == 1 && w.pad_before == 0 &&
           w.output == w.input / 2;
  };
  const auto [y, x] = window_of(*op, request.input(0).shape);
  return takes_pairs(y) && takes_pairs(x) && request.output().type == request.input(0).type &&
         request.output().elements() > 0 && is_in_channel_quads(request.output());
}

void build_pooled_convolution(const Request& request, const Tiling& tiling, Launches& launches,
                              const Request& whole, WeightCache& cache) {
  Convolution conv = convolution_of(launches, request);
  conv.output_strides = image_strides(whole.output());
  conv.pools = true;
  const GemmWeights weights = pack_for_gemm(launches, request, cache, conv, tiling.tile->engine);
  add_gemm(launches, conv, weights, tiling);
}

}  // namespace

std::optional<Offer> pooled_convolution_offer(const Gpu& gpu, std::span<const Request> requests) {
  const Request& first = requests[0];
  if (requests.size() != 2 || gpu.limits.tensor_cores == 0 || first.fusion.residual ||
      !takes_maxima_of_squares(requests[1]) || !is_kernel_float(first.input(0).type) ||
      !gpu.can_index(first) || !gpu.can_index(requests[1])) {
    return std::nullopt;
  }
  const std::optional<Convolution> conv = convolution_of(gpu, first);
  if (!conv || count_of(conv->batches) > 1) return std::nullopt;
  const std::optional<Tiling> tiling = best_unsplit_tiling(gpu, *conv, [&](Engine engine) {
    return engine != Engine::portable && can_pack(gpu, *conv, gemm_weight_elements(*conv, engine));
  });
  if (!tiling) return std::nullopt;
  const double cost = tiling->cost - least_cost(gpu, first) - cost_of_pass(gpu, first.output());
  return make_offer(gpu, {"pooled_gemm"}, tiling->name(), cost,
                    std::bind_front(build_pooled_convolution, first, *tiling));
}

}  // namespace tilewise::opencl
