#include "opencl/conv/squeeze_excite.h"

#include "opencl/conv/weights.h"
#include "ops/reduction.h"

namespace tilewise::opencl {
namespace {

/// The places of the requests.
enum : uint8_t { of_mean, of_hidden, of_gates, of_scaling, squeeze_excite_steps };

/// It bounds the length of a work-item's sum, and so its error.
constexpr int64_t most_squeezed_pixels = 1 << 18;

/// With trained weights, nobody relies on the order of the sums.
bool is_dense_layer(const Gpu& gpu, const Request& request) {
  const auto* op = std::get_if<Conv2d>(&request.op);
  if (op == nullptr || op->groups != 1 || op->pads != Pads2d{} || request.fusion.residual)
    return false;
  return request.inputs[1].constant && request.has_trained_weights && convolution_of(gpu, request);
}

bool is_squeeze_excite(const Gpu& gpu, std::span<const Request> requests) {
  if (requests.size() != squeeze_excite_steps) return false;
  const auto* mean = std::get_if<Reduce>(&requests[of_mean].op);
  const Request& scaling = requests[of_scaling];
  if (mean == nullptr || mean->function != Reduce::Function::mean || !scaling.fusion.empty() ||
      scaling.op != Operator(Binary{Binary::Function::multiply})) {
    return false;
  }
  const TensorInfo& image = requests[of_mean].input(0);
  const Dims& shape = image.shape;
  if (image.rank() != 4) return false;
  const Dims gates{shape[0], shape[1], 1, 1};
  const auto is_image = [&](const TensorInfo& info) {
    return info.shape == shape && is_in_channel_quads(info) && gpu.can_index(info);
  };
  return kept_shape(*mean, shape) == gates && requests[of_mean].output().shape == gates &&
         scaling.input(0).shape == gates && is_image(image) && is_image(scaling.input(1)) &&
         is_image(scaling.output()) && shape[2] * shape[3] <= most_squeezed_pixels &&
         requests[of_hidden].output().shape[1] <= abi::most_hidden_units &&
         is_dense_layer(gpu, requests[of_hidden]) && is_dense_layer(gpu, requests[of_gates]);
}

/// Slices fill the device, but every work-group must add up the partial products of all.
abi::SqueezeExciteParameters share_out(const Gpu& gpu, const Dims& shape, int64_t group_size) {
  constexpr int64_t most_slices = 32;
  const int64_t pixels = shape[2] * shape[3];
  const int64_t block_quads =
      std::min<int64_t>({power_of_2_from(shape[1] / 4), abi::most_block_quads, group_size});
  const int64_t block_count = ceil_div(shape[1] / 4, block_quads);
  const int64_t at_once = abi::per_item * group_size / block_quads;
  const int64_t to_fill = std::max(4 * gpu.units.count / (shape[0] * block_count),
                                   ceil_div(pixels, most_squeezed_pixels / most_slices));
  const int64_t slice_pixels = round_up(ceil_div(pixels, std::min(to_fill, most_slices)), at_once);
  abi::SqueezeExciteParameters p{};
  p.channels = narrow(shape[1]);
  p.pixels = narrow(pixels);
  p.width = divisor(shape[3]);
  p.block_quads = divisor(block_quads);
  p.blocks = divisor(block_count);
  p.slices = divisor(ceil_div(pixels, slice_pixels));
  p.slice_pixels = narrow(slice_pixels);
  return p;
}

void build_squeeze_excite(const std::vector<Request>& requests, Launches& launches,
                          const Request& whole, WeightCache& cache) {
  std::vector<Slot> tensors{Slot::input(0), hidden_weights(launches, requests, cache)};
  const KernelSpec spec = launches.for_types({"squeeze"}, tensors);
  const int64_t group_size = launches.group_size(spec);
  const Dims& shape = whole.output().shape;
  abi::SqueezeExciteParameters p = share_out(launches.gpu(), shape, group_size);
  p.hidden = narrow(hidden_units(requests));
  p.input = image_strides(whole.input(0));
  const int64_t parts = int64_t{p.blocks.value} * p.slices.value;
  const Slot partials = launches.scratch(shape[0] * parts * p.hidden);
  tensors.push_back(partials);
  launches.add_groups(spec, p, std::move(tensors), shape[0] * parts, group_size);
  const size_t scaled = whole.inputs.size() - 1;
  add_excite(launches, requests, 1,
             {Slot::input(scaled), image_strides(whole.input(scaled)), partials, parts}, cache);
}

}  // namespace

int64_t hidden_units(std::span<const Request> requests) {
  return requests[of_hidden].output().shape[1];
}

Slot hidden_weights(Launches& launches, std::span<const Request> requests, WeightCache& cache) {
  const Request& hidden = requests[of_hidden];
  return pack_by_tap(launches, hidden, cache, convolution_of(launches, hidden));
}

void add_excite(Launches& launches, std::span<const Request> requests, size_t first_input,
                const Squeezed& squeezed, WeightCache& cache) {
  const Convolution hidden = convolution_of(launches, requests[of_hidden]);
  const Convolution gates = convolution_of(launches, requests[of_gates]);
  const size_t gate_weights = first_input + requests[of_hidden].inputs.size() - 1;
  std::vector<Slot> tensors{squeezed.image,
                            Slot::output(),
                            hidden.bias ? Slot::input(first_input + 1) : Slot{},
                            gates.bias ? Slot::input(gate_weights + 1) : Slot{},
                            pack_by_tap(launches, requests[of_gates], cache, gates),
                            squeezed.partials};
  const KernelSpec spec = launches.for_types({"excite"}, tensors);
  const int64_t group_size = launches.group_size(spec);
  const TensorInfo& output = requests[of_scaling].output();
  abi::SqueezeExciteParameters p = share_out(launches.gpu(), output.shape, group_size);
  p.hidden = narrow(hidden.columns);
  p.parts = narrow(squeezed.parts);
  constexpr int64_t parts_per_team = 16;
  p.teams = narrow(std::min(ceil_div(squeezed.parts, parts_per_team),
                            std::max<int64_t>(group_size / p.hidden, 1)));
  p.input = squeezed.strides;
  p.output = image_strides(output);
  p.of_hidden = hidden.epilogue();
  p.of_gates = gates.epilogue();
  launches.add_groups(spec, p, std::move(tensors),
                      output.shape[0] * p.blocks.value * p.slices.value, group_size);
}

std::optional<Offer> squeeze_excite_offer(const Gpu& gpu, std::span<const Request> requests) {
  constexpr int64_t local_bytes = 4 * sizeof(float) * abi::max_group_size;
  if (gpu.limits.local_memory < local_bytes || gpu.limits.work_group < 64 ||
      !is_squeeze_excite(gpu, requests)) {
    return std::nullopt;
  }
  // Each work-group reads its block's weights, which a GEMM would share among the images.
  const Dims& shape = requests[of_mean].input(0).shape;
  const int64_t hidden = hidden_units(requests);
  const abi::SqueezeExciteParameters p = share_out(gpu, shape, abi::max_group_size);
  const int64_t parts = int64_t{p.blocks.value} * p.slices.value;
  if (shape[0] * parts * hidden > gpu.scratch_floats() / 4) return std::nullopt;
  const int64_t reread = shape[0] * hidden * (2 * shape[1] * p.slices.value + parts * parts);
  const double cost = gpu.memory_cycles(static_cast<double>(reread)) - 2 * Gpu::launch_cycles;
  return make_offer(
      gpu, {"squeeze_excite"}, "", cost,
      std::bind_front(build_squeeze_excite, std::vector(requests.begin(), requests.end())));
}

}  // namespace tilewise::opencl
