#include "opencl/conv/fused_winograd.h"

#include <cmath>

namespace tilewise::opencl {
namespace {

constexpr int64_t fused_items = int64_t{abi::fused_tiles} * abi::fused_depth;

int64_t fused_groups(const Convolution& conv, const Schemes& schemes) {
  return ceil_div(all_tiles(conv, schemes), abi::fused_tiles) *
         ceil_div(conv.columns, abi::fused_columns);
}

}  // namespace

std::optional<double> fused_winograd_cost(const Gpu& gpu, const Convolution& conv,
                                          const Schemes& schemes) {
  const auto is_smallest = [](winograd::Scheme each) { return each.tile == 2 && each.kernel == 3; };
  constexpr int64_t local_bytes = 19 << 10;
  // Each few output channels transform the input again.
  constexpr int64_t most_channels = 128;
  const int64_t groups = fused_groups(conv, schemes);
  if (!is_smallest(schemes.y) || !is_smallest(schemes.x) || conv.channels > most_channels ||
      gpu.limits.work_group < fused_items || gpu.limits.local_memory < local_bytes ||
      groups * fused_items > largest_index) {
    return std::nullopt;
  }
  const auto steps = static_cast<double>(ceil_div(conv.channels, abi::fused_depth));
  constexpr int64_t item_sums = 64;
  constexpr double spill_slowdown = 2;
  constexpr double cycles_per_step = 3100;
  constexpr double cycles_of_ends = 3900;
  const double group_cycles = (steps * cycles_per_step + cycles_of_ends) *
                              (item_sums > gpu.units.item_sums ? spill_slowdown : 1);
  const auto per_unit = static_cast<double>(ceil_div(groups, gpu.units.count));
  const int64_t floats = conv.output_elements() / conv.columns * (conv.channels + conv.columns);
  constexpr double waits_beyond_steps = 8;
  return Gpu::launch_cycles + std::hypot(per_unit * group_cycles,
                                         (2 * steps + waits_beyond_steps) * gpu.units.wait_cycles,
                                         gpu.memory_cycles(static_cast<double>(floats)));
}

bool try_fused_winograd(Launches& launches, const Schemes& schemes, const Convolution& conv,
                        const WinogradWeights& weights, const Slot& gains) {
  const std::vector<Slot> tensors{conv.input, weights.filters, conv.output, conv.residual,
                                  conv.bias,  weights.plain,   gains};
  const KernelSpec spec = launches.for_types(
      for_activation(with_both_transforms("fused_winograd", schemes), conv.activation), tensors);
  if (launches.gpu().program(spec).largest_group < fused_items) return false;
  const TensorInfo filters = transformed_filters(conv, schemes);
  const Transformed all{{}, 0, {{all_tiles(conv, schemes), {}}}, 0, conv.channels};
  const abi::FusedWinogradParameters p{
      .conv = arguments_of(launches, conv, filters.shape[2], gemm_depth_step).conv,
      .tiles = tiles_of(schemes, conv.output_size, all),
      .column_tiles = divisor(ceil_div(conv.columns, abi::fused_columns)),
      .filter_stride = narrow(filters.strides[0]),
      .guard = guard_of(schemes)};
  launches.add_groups(spec, p, tensors, fused_groups(conv, schemes), fused_items);
  return true;
}

}  // namespace tilewise::opencl
