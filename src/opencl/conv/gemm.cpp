#include "opencl/conv/gemm.h"

namespace tilewise::opencl {
namespace {

int input_access(const Convolution& conv, const GemmTile& tile) {
  if (!tile.reads_vectors(conv)) return abi::by_element;
  const auto is_pointwise = [](const Window& w) {
    return w.kernel == 1 && w.contains(w.position(0)) && w.contains(w.position(w.output - 1));
  };
  const bool all_are = std::all_of(conv.parts.begin(), conv.parts.end(), [&](const Part& part) {
    return is_pointwise(part.y.window) && is_pointwise(part.x.window);
  });
  return all_are ? abi::by_vector_of_pixel : abi::by_vector_of_window;
}

void add_tiles(Launches& launches, const Convolution& conv, const GemmWeights& weights,
               const Tiling& tiling) {
  const Part& first = conv.parts[0];
  ConvArguments arguments = arguments_of(launches, conv, weights.padded_columns, gemm_depth_step);
  int64_t rows = conv.rows_of(first);
  if (conv.pools) {
    abi::Part& pooled = arguments.conv.only_part;
    pooled.height = divisor(pooled.height.value / 2);
    pooled.width = divisor(pooled.width.value / 2);
    rows = 4 * conv.images * pooled.height.value * pooled.width.value;
  }
  const std::vector<Slot> tensors{conv.input,    weights.slot, conv.output,
                                  conv.residual, conv.bias,    arguments.parts};
  const auto spec_of = [&](const GemmTile& tile) {
    KernelSpec spec = tile.spec(conv);
    if (tiling.sums_halves) spec.constants.emplace_back("SUMS_HALVES", "");
    if (conv.norm) spec.constants.emplace_back("NORMALIZES", "1");
    if (conv.pools) spec.constants.emplace_back("POOLS", "1");
    return launches.for_types(spec, tensors);
  };
  const GemmTile& tile = runnable(launches.gpu(), *tiling.tile, spec_of);
  const abi::GemmParameters p{.conv = arguments.conv,
                              .norm = conv.norm.value_or(abi::RowNorm{}),
                              .batches = argument(conv.batches),
                              .column_tiles = divisor(ceil_div(conv.columns, tile.columns)),
                              .row_tiles = divisor(ceil_div(rows, tile.rows)),
                              .splits = divisor(tiling.splits),
                              .split_depth = narrow(split_depth(conv, tile, tiling.splits)),
                              .split_stride = narrow(conv.output_elements()),
                              .input_access = input_access(conv, tile),
                              .output_has_quads = output_has_quads(conv),
                              .factor_row = narrow(conv.packed_depth(gemm_depth_step))};
  const int64_t groups = p.batches.count * tiling.splits * p.row_tiles.value *
                         std::ssize(conv.parts) * p.column_tiles.value;
  launches.add_groups(spec_of(tile), p, tensors, groups, tile.items());
}

/// The same convolution with no epilogue, into a tensor with no gaps.
Convolution into_partials(Convolution conv, const Slot& partials) {
  const int64_t row = conv.output_size.width * conv.columns;
  const int64_t image = conv.output_size.height * row;
  conv.output_strides = {narrow(image), 1, narrow(row), narrow(conv.columns)};
  int64_t stride = conv.images * image;
  for (auto batch = conv.batches.rbegin(); batch != conv.batches.rend(); ++batch) {
    batch->strides[abi::of_output] = stride;
    stride *= batch->size;
  }
  conv.output = partials;
  conv.bias = conv.residual = {};
  conv.activation = {};
  return conv;
}

void add_sum(Launches& launches, const Convolution& conv, const Convolution& partial,
             int64_t splits) {
  Loops loops = conv.batches;
  for (size_t i = 0; i < loops.size(); ++i) {
    loops[i].strides[abi::of_input] = partial.batches[i].strides[abi::of_output];
    loops[i].strides[abi::of_weights] = 0;
  }
  const auto add_loop = [&](int64_t size, int abi::Strides::*axis, int64_t bias_stride) {
    loops.push_back({size,
                     {partial.output_strides.*axis, 0, conv.output_strides.*axis,
                      conv.residual_strides.*axis, bias_stride}});
  };
  add_loop(conv.images, &abi::Strides::image, 0);
  add_loop(conv.output_size.height, &abi::Strides::row, 0);
  add_loop(conv.output_size.width, &abi::Strides::pixel, 0);
  add_loop(conv.columns, &abi::Strides::channel, 1);
  const int count = narrow(conv.output_elements());
  const abi::SumSplitsParameters p{argument(loops), narrow(splits), count, conv.epilogue()};
  launches.add_for_types(for_activation({"sum_splits"}, conv.activation), p,
                         {partial.output, conv.output, conv.residual, conv.bias}, count);
}

const char* gemm_name(Engine engine) {
  constexpr std::array names{"gemm", "tensor_gemm", "split_gemm", "warpgroup_gemm",
                             "warpgroup_split_gemm"};
  return names.at(static_cast<size_t>(engine));
}

}  // namespace

void add_gemm(Launches& launches, const Convolution& conv, const GemmWeights& weights,
              const Tiling& tiling) {
  if (tiling.splits == 1) return add_tiles(launches, conv, weights, tiling);
  const Convolution partial =
      into_partials(conv, launches.scratch(tiling.splits * conv.output_elements()));
  add_tiles(launches, partial, weights, tiling);
  add_sum(launches, conv, partial, tiling.splits);
}

void offer_gemm(const Gpu& gpu, const Convolution& conv, Algorithm layouts, Offers& offers) {
  for (const Tiling& tiling : tilings_for(gpu, conv, true)) {
    const Engine engine = tiling.tile->engine;
    if (!can_pack(gpu, conv, gemm_weight_elements(conv, engine))) continue;
    layouts.name = tiling.sums_halves ? "half_gemm" : gemm_name(engine);
    const auto build = [=](Launches& launches, const Request& request, WeightCache& cache) {
      Convolution placed = convolution_of(launches, request);
      const GemmWeights weights = pack_for_gemm(launches, request, cache, placed, engine);
      add_gemm(launches, placed, weights, tiling);
    };
    offers.push_back(make_offer(gpu, layouts, tiling.name(), tiling.cost, build));
  }
}

}  // namespace tilewise::opencl
