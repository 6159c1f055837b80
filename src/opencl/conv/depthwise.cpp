#include <cmath>

#include "opencl/conv/weights.h"

namespace tilewise::opencl {
namespace {

/// The pixels that a work-item computes. Larger blocks load less, and smaller ones fill the device
/// sooner.
constexpr Size2d blocks[] = {{4, 4}, {2, 4}, {2, 2}};

/// Each kernel size and stride is a program, so the rare ones are left to the direct kernel.
bool applies(const Convolution& conv) {
  const Window& y = conv.parts[0].y.window;
  const Window& x = conv.parts[0].x.window;
  return conv.channels == 1 && conv.columns == 1 && y.kernel == x.kernel && y.stride == x.stride &&
         (x.kernel == 3 || x.kernel == 5 || x.kernel == 7) && x.stride <= 2 && y.dilation == 1 &&
         x.dilation == 1;
}

int64_t items_for(const Convolution& conv, Size2d block) {
  return conv.images * ceil_div(conv.output_size.height, block.height) *
         ceil_div(conv.output_size.width, block.width) * count_of(conv.batches);
}

void build_depthwise(Size2d block, Launches& launches, const Request& request, WeightCache& cache) {
  const Convolution conv = convolution_of(launches, request);
  const Window& window = conv.parts[0].x.window;
  const int64_t channels = count_of(conv.batches);
  const abi::DepthwiseParameters p{
      .conv = arguments_of(launches, conv, channels, 1).conv,
      .count = narrow(items_for(conv, block)),
      .channels = divisor(channels),
      .blocks_across = divisor(ceil_div(conv.output_size.width, block.width)),
      .blocks_down = divisor(ceil_div(conv.output_size.height, block.height))};
  KernelSpec spec{"depthwise",
                  {{"TAPS", std::to_string(window.kernel)},
                   {"STRIDE", std::to_string(window.stride)},
                   {"ROWS", std::to_string(block.height)},
                   {"COLUMNS", std::to_string(block.width)}}};
  // As in the GEMM on tensor cores. Other drivers do not say how exact their native functions are.
  if (launches.gpu().limits.tensor_cores != 0 && conv.output_type == DType::f16) {
    spec.constants.emplace_back("QUICK_ACTIVATIONS", "");
  }
  const Slot weights = pack_by_tap(launches, request, cache, conv);
  launches.add_for_types(spec, p, {conv.input, weights, conv.output, conv.residual, conv.bias},
                         p.count);
}

double cost_of(const Gpu& gpu, const Convolution& conv, Size2d block) {
  const Window& window = conv.parts[0].x.window;
  const auto span = [&](int64_t outputs) { return (outputs - 1) * window.stride + window.kernel; };
  const int64_t taps = window.kernel * window.kernel;
  const int64_t loads = span(block.height) * span(block.width) + taps;
  const int64_t instructions = 100 + 5 * loads + (taps + 10) * block.height * block.width;
  const auto rounds =
      static_cast<double>(ceil_div(items_for(conv, block), Gpu::lanes * gpu.compute_units));
  const double memory = gpu.memory_cycles(
      static_cast<double>(conv.output_elements() * (1 + window.stride * window.stride)));
  return Gpu::launch_cycles + std::hypot((rounds + 2) * static_cast<double>(instructions), memory);
}

}  // namespace

void offer_depthwise(const Gpu& gpu, const Convolution& conv, Algorithm layouts, Offers& offers) {
  if (!applies(conv)) return;
  layouts.name = "depthwise";
  for (const Size2d block : blocks) {
    for (const int64_t group_size : {128, 256}) {
      offers.push_back(make_offer(
          gpu, layouts, fmt::format("{}x{}:{}", block.height, block.width, group_size),
          cost_of(gpu, conv, block), std::bind_front(build_depthwise, block), group_size));
    }
  }
}

}  // namespace tilewise::opencl
