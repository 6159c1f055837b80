// The product of many rows with narrow weights. A slab of their columns is expanded into scratch
// memory, which is small enough to stay in the cache, and goes through the GEMM.
#include "opencl/conv/gemm.h"
#include "opencl/narrow/narrow_products.h"
#include "opencl/narrow/packed_matrix.h"

namespace tilewise::opencl {
namespace {

/// 0, if there is no room for a panel.
int64_t slab_columns(const Gpu& gpu, const NarrowWeights& weights) {
  constexpr int64_t slab_floats = 1 << 23;
  const int64_t most = std::min(slab_floats, gpu.scratch_floats()) /
                       (round_up(weights.depth, gemm_depth_step) * abi::panel_columns);
  if (most == 0) return 0;
  return even_part(ceil_div(weights.columns, abi::panel_columns), most) * abi::panel_columns;
}

/// The product for the output's columns from `first` on, as a MatMul of float32.
Convolution slab_product(const Gpu& gpu, const Request& request, const NarrowWeights& weights,
                         int64_t first) {
  const int64_t columns = std::min(slab_columns(gpu, weights), weights.columns - first);
  const auto as_matrix = [](TensorInfo info, int64_t width) {
    info.shape[info.rank() - 1] = width;
    if (info.rank() > 1) return info;
    return TensorInfo{info.type, {1, width}, {0, info.strides[0]}};
  };
  Request slab{
      MatMul{activation_of_product(request)},
      {as_matrix(request.input(0), weights.depth), dense({.shape = {weights.depth, columns}})},
      {as_matrix(request.output(), columns)}};
  slab.fusion.residual = request.fusion.residual;
  if (slab.fusion.residual)
    slab.inputs.emplace_back(as_matrix(request.inputs.back().info, columns));
  Convolution conv = convolution_of(gpu, slab).value();
  conv.output = conv.output + 4 * first * conv.output_strides.channel;
  if (weights.bias) conv.bias = Slot::input(*weights.bias) + 4 * first;
  if (slab.fusion.residual) {
    conv.residual =
        Slot::input(request.inputs.size() - 1) + 4 * first * conv.residual_strides.channel;
  }
  return conv;
}

void build_expanding(const Tiling& tiling, Launches& launches, const Request& request,
                     WeightCache& cache) {
  const Gpu& gpu = launches.gpu();
  const NarrowWeights weights = NarrowWeights::of(request).value();
  const PackedMatrix packed = pack_narrow(gpu, weights, cache);
  const int64_t width = slab_columns(gpu, weights);
  const int64_t depth = round_up(weights.depth, gemm_depth_step);
  for (int64_t first = 0; first < weights.columns; first += width) {
    launches.reuse_scratch();
    const Convolution conv = slab_product(gpu, request, weights, first);
    const GemmWeights slab{launches.scratch(depth * width),
                           round_up(conv.columns, abi::panel_columns)};
    const abi::ExpandParameters p{packed.matrix, narrow(first / 4),
                                  divisor(slab.padded_columns / 4),
                                  narrow(depth / abi::step_depth)};
    launches.add({"expand_weights"}, p,
                 {packed.codes, packed.scales, packed.zero_points, slab.slot},
                 int64_t{p.target_steps} * p.quads.value);
    add_gemm(launches, conv, slab, tiling);
  }
}

}  // namespace

void offer_expanding(const Gpu& gpu, const Request& request, const NarrowWeights& weights,
                     Algorithm layouts, Offers& offers) {
  const int64_t width = slab_columns(gpu, weights);
  if (width == 0) return;
  const auto slabs = static_cast<double>(ceil_div(weights.columns, width));
  const double expanding =
      Gpu::launch_cycles + gpu.memory_cycles(static_cast<double>(width * weights.depth));
  layouts.name = "unpack_gemm";
  for (const Tiling& tiling : tilings_for(gpu, slab_product(gpu, request, weights, 0), true)) {
    offers.push_back(make_offer(gpu, layouts, tiling.name(), slabs * (expanding + tiling.cost),
                                std::bind_front(build_expanding, tiling)));
  }
}

}  // namespace tilewise::opencl
