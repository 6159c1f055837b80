#include "opencl/conv/pointwise_depthwise.h"

#include <cmath>

#include "opencl/conv/gemm_tiles.h"
#include "opencl/conv/squeeze_excite.h"
#include "opencl/conv/weights.h"

namespace tilewise::opencl {
namespace {

/// Each has 256 work-items, of 4 x 4 sums.
constexpr GemmTile region_tiles[] = {{128, 16, 16, 4, 4, 2, {}, 0}, {64, 16, 32, 4, 4, 4, {}, 0}};
constexpr int64_t region_local_bytes = 24 << 10;

/// The two convolutions, and how work-groups share them out.
struct Regions {
  Convolution pointwise;
  Convolution depthwise;
  const GemmTile* gemm = nullptr;
  Size2d tile{};  ///< of the output's pixels

  const Window& y() const { return depthwise.parts[0].y.window; }
  const Window& x() const { return depthwise.parts[0].x.window; }
  /// The input's pixels under a tile.
  Size2d region() const {
    const auto span = [](const Window& w, int64_t outputs) {
      return std::min((outputs - 1) * w.stride + w.kernel, w.input);
    };
    return {span(y(), tile.height), span(x(), tile.width)};
  }
  int64_t tiles_down() const { return ceil_div(y().output, tile.height); }
  int64_t tiles_across() const { return ceil_div(x().output, tile.width); }
  int64_t column_tiles() const { return ceil_div(pointwise.columns, gemm->columns); }
  int64_t groups() const {
    return pointwise.images * tiles_down() * tiles_across() * column_tiles();
  }
};

/// With trained weights, nobody relies on the order of the sums.
std::optional<Convolution> joinable_convolution(const Gpu& gpu, const Request& request) {
  if (!std::holds_alternative<Conv2d>(request.op) || request.fusion.residual ||
      !request.inputs[1].constant || !request.has_trained_weights || !gpu.can_index(request) ||
      !is_kernel_float(request.input(0).type) || !is_in_channel_quads(request.output())) {
    return std::nullopt;
  }
  return convolution_of(gpu, request);
}

bool keeps_its_pixels(const Convolution& conv) {
  const auto keeps = [](const Window& w) {
    return w.kernel == 1 && w.stride == 1 && w.pad_before == 0 && w.output == w.input;
  };
  return count_of(conv.batches) == 1 && keeps(conv.parts[0].y.window) &&
         keeps(conv.parts[0].x.window);
}

double cost_of(const Gpu& gpu, const Regions& regions) {
  const GemmTile& gemm = *regions.gemm;
  const auto steps = static_cast<double>(ceil_div(regions.pointwise.channels, gemm.depth));
  constexpr double efficiency = 0.45;
  const double step_cycles =
      static_cast<double>(gemm.rows * gemm.columns * gemm.depth) / Gpu::lanes / efficiency;
  // A work-item takes a quad of channels in one pixel at a time.
  const int64_t quads = regions.tile.height * regions.tile.width * gemm.columns / 4;
  const int64_t instructions = 50 + 12 * regions.x().kernel * regions.x().kernel;
  constexpr double cycles_of_ends = 1200;
  const double group_cycles = steps * step_cycles + cycles_of_ends +
                              static_cast<double>(ceil_div(quads, Gpu::lanes) * instructions);
  const auto per_unit = static_cast<double>(ceil_div(regions.groups(), gpu.units.count));
  constexpr double waits_beyond_steps = 8;
  return Gpu::launch_cycles +
         std::hypot(per_unit * group_cycles, (steps + waits_beyond_steps) * gpu.units.wait_cycles);
}

/// Gives them the tile of least cost. Of each height, it tries the widest that fits.
void choose_tile(const Gpu& gpu, Regions& regions) {
  constexpr int64_t longest_side = 16;
  std::pair<const GemmTile*, Size2d> best;
  double least = HUGE_VAL;
  for (const GemmTile& gemm : region_tiles) {
    regions.gemm = &gemm;
    for (int64_t height = 1; height <= std::min(regions.y().output, longest_side); ++height) {
      const auto fits = [&] {
        return regions.region().height * regions.region().width <= gemm.rows;
      };
      regions.tile = {height, std::min(regions.x().output, longest_side)};
      while (regions.tile.width > 0 && !fits()) --regions.tile.width;
      if (regions.tile.width == 0) break;
      regions.tile.width = ceil_div(regions.x().output, regions.tiles_across());
      const double cost = cost_of(gpu, regions);
      if (cost < least) best = {&gemm, regions.tile};
      least = std::min(least, cost);
    }
  }
  std::tie(regions.gemm, regions.tile) = best;
}

/// For the requests' own tensors, which have no slots yet.
KernelSpec region_spec(const Gpu& gpu, const Regions& regions, std::span<const Request> requests) {
  const Convolution& first = regions.pointwise;
  const Convolution& second = regions.depthwise;
  const bool first_is_clip = argument(first.activation).function <= abi::unary_clip;
  KernelSpec spec{"pointwise_depthwise",
                  regions.gemm->spec(first_is_clip ? second : first).constants};
  spec.constants.emplace_back("TAPS", std::to_string(regions.x().kernel));
  spec.constants.emplace_back("SQUEEZES", requests.size() > 2 ? "1" : "0");
  const auto of_type = [](DType type) { return Slot{.type = type}; };
  const auto bias_of = [&](const Request& request) {
    return request.inputs.size() > 2 ? of_type(request.input(2).type) : Slot{};
  };
  return Launches(gpu, abi::max_group_size, &requests[1])
      .for_types(with_quick_activations(gpu, spec, second.output_type),
                 {of_type(first.input_type), of_type(first.factor_type()),
                  of_type(second.output_type), bias_of(requests[0]), bias_of(requests[1])});
}

void build_pointwise_depthwise(const std::vector<Request>& requests, Regions regions,
                               const KernelSpec& spec, Launches& launches, const Request& whole,
                               WeightCache& cache) {
  Convolution& first = regions.pointwise;
  const Convolution& second = regions.depthwise;
  const std::span gating = std::span(requests).subspan(2);
  const GemmWeights weights = pack_for_gemm(launches, requests[0], cache, first, Engine::portable);
  abi::PointwiseDepthwiseParameters p{
      .pointwise = arguments_of(launches, first, weights.padded_columns, gemm_depth_step).conv,
      .input_access = input_has_vectors(first, 4) ? abi::by_vector_of_pixel : abi::by_element,
      .column_tiles = divisor(regions.column_tiles()),
      .tiles_across = divisor(regions.tiles_across()),
      .tiles_down = divisor(regions.tiles_down()),
      .tile_height = narrow(regions.tile.height),
      .tile_width = divisor(regions.tile.width),
      .stride = narrow(regions.x().stride),
      .pad = point(regions.y().pad_before, regions.x().pad_before),
      .output_size = point(regions.y().output, regions.x().output),
      .output = image_strides(whole.output()),
      .epilogue = second.epilogue(),
      .hidden = gating.empty() ? 0 : narrow(hidden_units(gating))};
  p.pointwise.only_part.height = divisor(regions.region().height);
  p.pointwise.only_part.width = divisor(regions.region().width);
  const size_t taps_input = requests[0].inputs.size();
  const Slot second_bias = second.bias ? Slot::input(taps_input + 1) : Slot{};
  const auto add = [&](const Slot& output, const Slot& weights_of_squeeze, const Slot& partials) {
    launches.add_groups(
        spec, p,
        {first.input, weights.slot, output, first.bias, second_bias,
         pack_by_tap(launches, requests[1], cache, second), weights_of_squeeze, partials},
        regions.groups(), regions.gemm->items());
  };
  if (gating.empty()) return add(Slot::output(), {}, {});

  const TensorInfo image = channels_last(requests[1].output());
  p.output = image_strides(image);
  const Squeezed squeezed{launches.scratch(image.elements(), image.type), p.output,
                          launches.scratch(regions.groups() * p.hidden),
                          regions.groups() / first.images};
  add(squeezed.image, hidden_weights(launches, gating, cache), squeezed.partials);
  add_excite(launches, gating, taps_input + requests[1].inputs.size() - 1, squeezed, cache);
}

/// What it adds to the cost if the two convolutions take along the squeeze of those steps. The
/// work-groups of the excitation then have more partial products to read.
double cost_of_gating(const Gpu& gpu, const Regions& regions, std::span<const Request> gating) {
  const std::optional<Offer> alone = squeeze_excite_offer(gpu, gating);
  if (!alone) return HUGE_VAL;
  constexpr int64_t most_partials = 1 << 15;  // of an image
  const int64_t partials = regions.groups() * hidden_units(gating);
  if (partials > most_partials * regions.pointwise.images ||
      partials + regions.depthwise.output_elements() > gpu.scratch_floats()) {
    return HUGE_VAL;
  }
  return alone->cost - Gpu::launch_cycles;
}

}  // namespace

std::optional<Offer> pointwise_depthwise_offer(const Gpu& gpu, std::span<const Request> requests) {
  if (gpu.limits.work_group < region_tiles[0].items() ||
      gpu.limits.local_memory < region_local_bytes) {
    return std::nullopt;
  }
  std::optional<Convolution> second = joinable_convolution(gpu, requests[1]);
  if (!second || !has_depthwise_kernel(*second)) return std::nullopt;
  std::optional<Convolution> first = joinable_convolution(gpu, requests[0]);
  if (!first || !keeps_its_pixels(*first)) return std::nullopt;

  Regions regions{std::move(*first), std::move(*second)};
  choose_tile(gpu, regions);
  // The launch that it saves takes the host as long again as the device.
  double cost = cost_of(gpu, regions) - least_cost(gpu, requests[0]) -
                least_cost(gpu, requests[1]) - Gpu::launch_cycles;
  if (requests.size() > 2 && cost < 0) cost += cost_of_gating(gpu, regions, requests.subspan(2));
  if (requests.size() > 2 && cost >= 0) return std::nullopt;
  if (regions.groups() * regions.gemm->items() > largest_index) return std::nullopt;
  const KernelSpec spec = region_spec(gpu, regions, requests);
  // Only an offer that will be taken is worth a compile.
  if (cost < 0 && gpu.program(spec).largest_group < regions.gemm->items()) return std::nullopt;
  return make_offer(gpu, {"pointwise_depthwise"}, "", cost,
                    std::bind_front(build_pointwise_depthwise,
                                    std::vector(requests.begin(), requests.end()), regions, spec));
}

}  // namespace tilewise::opencl
