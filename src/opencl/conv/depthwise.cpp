#include <cmath>

#include "opencl/conv/weights.h"

namespace tilewise::opencl {
namespace {

/// The pixels that a work-item computes. Larger blocks load less, and smaller ones fill the device
/// sooner.
constexpr Size2d blocks[] = {{4, 4}, {2, 4}, {2, 2}};

constexpr int64_t row_group_size = int64_t{abi::row_pixels} * abi::row_channels;

KernelSpec depthwise_spec(const Gpu& gpu, std::string kernel, const Convolution& conv) {
  const Window& window = conv.parts[0].x.window;
  const KernelSpec spec{
      std::move(kernel),
      {{"TAPS", std::to_string(window.kernel)}, {"STRIDE", std::to_string(window.stride)}}};
  return with_quick_activations(gpu, spec, conv.output_type);
}

int64_t items_for(const Convolution& conv, Size2d block) {
  return conv.images * ceil_div(conv.output_size.height, block.height) *
         ceil_div(conv.output_size.width, block.width) * count_of(conv.batches);
}

void build_depthwise(Size2d block, Launches& launches, const Request& request, WeightCache& cache) {
  const Convolution conv = convolution_of(launches, request);
  const int64_t channels = count_of(conv.batches);
  const abi::DepthwiseParameters p{
      .conv = arguments_of(launches, conv, channels, 1).conv,
      .count = narrow(items_for(conv, block)),
      .channels = divisor(channels),
      .blocks_across = divisor(ceil_div(conv.output_size.width, block.width)),
      .blocks_down = divisor(ceil_div(conv.output_size.height, block.height))};
  KernelSpec spec = depthwise_spec(launches.gpu(), "depthwise", conv);
  spec.constants.emplace_back("ROWS", std::to_string(block.height));
  spec.constants.emplace_back("COLUMNS", std::to_string(block.width));
  const Slot weights = pack_by_tap(launches, request, cache, conv);
  launches.add_for_types(spec, p, {conv.input, weights, conv.output, conv.residual, conv.bias},
                         p.count);
}

double depthwise_memory_cycles(const Gpu& gpu, const Convolution& conv) {
  const int64_t stride = conv.parts[0].x.window.stride;
  return gpu.memory_cycles(static_cast<double>(conv.output_elements() * (1 + stride * stride)));
}

double cost_of(const Gpu& gpu, const Convolution& conv, Size2d block) {
  const Window& window = conv.parts[0].x.window;
  const auto span = [&](int64_t outputs) { return (outputs - 1) * window.stride + window.kernel; };
  const int64_t taps = window.kernel * window.kernel;
  const int64_t loads = span(block.height) * span(block.width) + taps;
  const int64_t instructions = 100 + 5 * loads + (taps + 10) * block.height * block.width;
  const auto rounds =
      static_cast<double>(ceil_div(items_for(conv, block), Gpu::lanes * gpu.units.count));
  // Beyond the loads that are under way at once, a work-item waits for one batch after another.
  constexpr int64_t loads_in_flight = 25;
  constexpr double waits_per_load = 0.25;
  const double waiting = waits_per_load * gpu.units.wait_cycles *
                         static_cast<double>(std::max<int64_t>(loads - loads_in_flight, 0));
  return Gpu::launch_cycles + std::hypot((rounds + 2) * static_cast<double>(instructions),
                                         depthwise_memory_cycles(gpu, conv), waiting);
}

int64_t row_groups(const Convolution& conv) {
  return conv.images * conv.output_size.height * ceil_div(conv.output_size.width, abi::row_pixels) *
         ceil_div(count_of(conv.batches), abi::row_channels);
}

void build_depthwise_rows(Launches& launches, const Request& request, WeightCache& cache) {
  const Convolution conv = convolution_of(launches, request);
  std::vector<Slot> tensors{conv.input, {}, conv.output, conv.residual, conv.bias};
  const KernelSpec spec = launches.for_types(
      for_activation(depthwise_spec(launches.gpu(), "depthwise_rows", conv), conv.activation),
      tensors);
  if (launches.group_size(spec) < row_group_size)
    return build_depthwise({2, 2}, launches, request, cache);
  const int64_t channels = count_of(conv.batches);
  const abi::DepthwiseRowsParameters p{
      .conv = arguments_of(launches, conv, channels, 1).conv,
      .channels = narrow(channels),
      .channel_blocks = divisor(ceil_div(channels, abi::row_channels)),
      .blocks_across = divisor(ceil_div(conv.output_size.width, abi::row_pixels))};
  tensors[1] = pack_by_tap(launches, request, cache, conv);
  launches.add_groups(spec, p, tensors, row_groups(conv), row_group_size);
}

/// In the terms of cost_of(). Its work-items are many and short.
double cost_by_rows(const Gpu& gpu, const Convolution& conv) {
  const Window& window = conv.parts[0].x.window;
  const int64_t loads = (abi::row_pixels - 1) * window.stride + 2 * window.kernel;
  const int64_t instructions = 100 + 5 * loads + (abi::row_pixels + 2) * window.kernel;
  const auto rounds = static_cast<double>(
      ceil_div(row_groups(conv) * row_group_size, Gpu::lanes * gpu.units.count));
  return Gpu::launch_cycles + std::hypot((rounds + 2) * static_cast<double>(instructions),
                                         depthwise_memory_cycles(gpu, conv));
}

}  // namespace

/// Each kernel size and stride is a program, so the rare ones are left to the direct kernel.
bool has_depthwise_kernel(const Convolution& conv) {
  const Window& y = conv.parts[0].y.window;
  const Window& x = conv.parts[0].x.window;
  return conv.channels == 1 && conv.columns == 1 && y.kernel == x.kernel && y.stride == x.stride &&
         (x.kernel == 3 || x.kernel == 5 || x.kernel == 7) && x.stride <= 2 && y.dilation == 1 &&
         x.dilation == 1;
}

KernelSpec with_quick_activations(const Gpu& gpu, KernelSpec spec, DType output) {
  if (gpu.limits.tensor_cores != 0 && output == DType::f16) {
    spec.constants.emplace_back("QUICK_ACTIVATIONS", "");
  }
  return spec;
}

void offer_depthwise(const Gpu& gpu, const Convolution& conv, Algorithm layouts, Offers& offers) {
  if (!has_depthwise_kernel(conv)) return;
  layouts.name = "depthwise";
  for (const Size2d block : blocks) {
    for (const int64_t group_size : {128, 256}) {
      offers.push_back(make_offer(
          gpu, layouts, formatted("{}x{}:{}", block.height, block.width, group_size),
          cost_of(gpu, conv, block), std::bind_front(build_depthwise, block), group_size));
    }
  }
  const int64_t taps = conv.parts[0].x.window.kernel;
  if (taps == 3 || gpu.limits.work_group < row_group_size ||
      gpu.limits.local_memory < 4 * taps * row_group_size ||
      row_groups(conv) * row_group_size > largest_index) {
    return;
  }
  layouts.name = "depthwise_rows";
  offers.push_back(make_offer(gpu, layouts, "", cost_by_rows(gpu, conv), build_depthwise_rows));
}

}  // namespace tilewise::opencl
