// Winograd convolution: the input transform, a batch of GEMMs with one for each element of a tile,
// and the output transform. They meet in scratch memory, a round of tiles at a time. All that
// is transformed is float32, whatever the tensors are: in float16, even the smallest tile could
// overflow where the result does not, and the larger ones would keep two digits.
//
// The input transform notes which tiles are unsafe (see winograd/guard.h), and the second launch
// convolves those directly.
#include "backend/winograd_tiles.h"
#include "backend/winograd_weights.h"
#include "opencl/conv/fused_winograd.h"

namespace tilewise::opencl {
namespace {

/// The convolution as its unsafe tiles take it, with weights in float32.
Convolution in_float32(Convolution conv) {
  conv.input_type = conv.output_type = DType::f32;
  return conv;
}

/// 0, if there is no room for one.
int64_t tiles_per_round(const Gpu& gpu, const Convolution& conv, const Schemes& schemes) {
  const int64_t most =
      gpu.scratch_floats() /
      (schemes.elements() * (in_vectors(conv.channels) + in_vectors(conv.columns)));
  return most > 0 ? even_part(all_tiles(conv, schemes), most) : 0;
}

/// The GEMMs for that many tiles, to estimate their cost by.
Convolution products_of(const Convolution& conv, const Schemes& schemes, int64_t tiles) {
  return {.channels = conv.channels,
          .columns = conv.columns,
          .output_size = {1, tiles},
          .parts = {pointwise(1, tiles)},
          .batches = {{schemes.elements(), {}}}};
}

/// Weights that are not constant are out of the host's reach, so their channels count alike.
Slot gains_of(Launches& launches, const Request& request, WeightCache& cache) {
  const std::optional<Tensor>& weights = request.inputs[1].constant;
  std::vector<float> gains(request.input(1).shape[1], 1);
  if (!weights) return launches.table(gains);
  const auto make = [&] {
    channel_gains(*weights, gains);
    return launches.table(gains).buffer;
  };
  return Slot::held(cache.get_on_device(*weights, {}, "gains", 4 * std::ssize(gains), make),
                    DType::f32);
}

WinogradWeights pack_weights(const Schemes& schemes, const Convolution& conv, Launches& launches,
                             const Request& request, WeightCache& cache) {
  const TensorInfo filters = transformed_filters(conv, schemes);
  const auto pack = [&](Launches& packing, const Packing& slots) {
    add_filter_transform(packing, schemes, request.input(1), filters, slots);
  };
  const std::string format = formatted("winograd {}x{}", schemes.y.tile, schemes.x.tile);
  Convolution direct = in_float32(conv);
  return {packed_weights(launches, request, cache, format, filters.elements(), filters.type, pack),
          pack_for_gemm(launches, request, cache, direct, Engine::portable).slot};
}

/// If it `fuses`, the tiling is only for a driver that cannot run that kernel.
void build_winograd(const Schemes& schemes, const Tiling& tiling, bool fuses, Launches& launches,
                    const Request& request, WeightCache& cache) {
  const Convolution conv = convolution_of(launches, request);
  const WinogradWeights weights = pack_weights(schemes, conv, launches, request, cache);
  const Slot gains = gains_of(launches, request, cache);
  if (fuses && try_fused_winograd(launches, schemes, conv, weights, gains)) return;

  const int64_t round = tiles_per_round(launches.gpu(), conv, schemes);
  const Slot elements = launches.scratch(schemes.elements() * round * in_vectors(conv.channels));
  const Slot sums = launches.scratch(schemes.elements() * round * in_vectors(conv.columns));
  const Slot is_direct = launches.scratch(round, DType::u8);
  const Slot is_unsafe =
      launches.scratch(round * chunks_of(launches, schemes, conv).count, DType::u8);
  for (int64_t first = 0; first < all_tiles(conv, schemes); first += round) {
    const int64_t tiles = std::min(round, all_tiles(conv, schemes) - first);
    const auto stored_in = [&](const Slot& slot, int64_t channels, const Slot& flags) {
      const int64_t stride = in_vectors(channels);
      return Transformed{slot, first, {{tiles, {stride}}}, tiles * stride, channels, stride, flags};
    };
    const Transformed inputs = stored_in(elements, conv.channels, is_unsafe);
    const Transformed products = stored_in(sums, conv.columns, is_direct);
    add_input_transform(launches, schemes, conv, inputs, gains);
    add_products(launches, schemes, *tiling.tile, conv, weights, inputs, products);
    add_output_transform(launches, schemes, products, conv);
  }
}

/// Of one round. About half of its traffic stays in the cache.
double transform_cost(const Gpu& gpu, const Convolution& conv, const Schemes& schemes,
                      int64_t tiles) {
  const int64_t per_channel = schemes.elements() + schemes.y.tile * schemes.x.tile;
  const auto floats = static_cast<double>(tiles * per_channel * (conv.channels + conv.columns));
  const auto latency = static_cast<double>(40 * schemes.elements());
  return 2 * Gpu::launch_cycles + latency + gpu.memory_cycles(floats) / 2;
}

/// The cycles that a scheme must save to be chosen, since each is two more programs to compile.
/// Six points serve nearly every size, and are more accurate than eight.
double compile_cost_of(const Schemes& schemes) {
  const int points = std::max(schemes.y.points(), schemes.x.points());
  return points == 8 ? 20000 : points == 4 ? 3000 : 0;
}

}  // namespace

void offer_winograd(const Gpu& gpu, const Convolution& conv, Algorithm layouts, Offers& offers) {
  const Window& y = conv.parts[0].y.window;
  const Window& x = conv.parts[0].x.window;
  constexpr int64_t smallest_team = 4;  // of the guard
  if (count_of(conv.batches) > 1 || gpu.limits.work_group < smallest_team) return;
  for (const Size2d tile : winograd_tiles({y, x})) {
    const Schemes schemes(tile, {y.kernel, x.kernel});
    const int64_t round = tiles_per_round(gpu, conv, schemes);
    const int64_t weights =
        transformed_filters(conv, schemes).elements() + gemm_weight_elements(conv);
    if (round == 0 || !can_pack(gpu, conv, weights)) continue;
    const auto rounds = static_cast<double>(ceil_div(all_tiles(conv, schemes), round));
    const double transforms = transform_cost(gpu, conv, schemes, round);
    layouts.name = winograd_name(tile, {y.kernel, x.kernel});
    const std::vector<Tiling> tilings = tilings_for(gpu, products_of(conv, schemes, round), false);
    for (const Tiling& tiling : tilings) {
      const double cost = compile_cost_of(schemes) + rounds * (transforms + tiling.cost);
      offers.push_back(make_offer(gpu, layouts, tiling.name(), cost,
                                  std::bind_front(build_winograd, schemes, tiling, false),
                                  abi::winograd_group_size));
    }
    if (const std::optional<double> cost = fused_winograd_cost(gpu, conv, schemes)) {
      const Tiling fallback = std::ranges::min(tilings, {}, &Tiling::cost);
      layouts.name.insert(0, "fused_");
      offers.push_back(make_offer(gpu, layouts, "", *cost,
                                  std::bind_front(build_winograd, schemes, fallback, true),
                                  abi::winograd_group_size));
    }
  }
}

}  // namespace tilewise::opencl
