#include <cmath>

#include "opencl/conv/weights.h"

namespace tilewise::opencl {
namespace {

void build_direct(Launches& launches, const Request& request, WeightCache& cache) {
  const Convolution conv = convolution_of(launches, request);
  const Slot weights = pack_by_tap(launches, request, cache, conv);
  const int64_t all_columns = count_of(conv.batches) * conv.columns;
  const ConvArguments arguments = arguments_of(launches, conv, all_columns, 1);
  const abi::DirectParameters p{arguments.conv, divisor(all_columns), divisor(conv.columns),
                                input_has_vectors(conv, 4)};
  const std::vector<Slot> tensors{conv.input,    weights,   conv.output,
                                  conv.residual, conv.bias, arguments.parts};
  const KernelSpec spec = launches.for_types({"direct"}, tensors);
  const int64_t group_size = launches.group_size(spec);
  const int64_t groups = ceil_div(conv.rows_of(conv.parts[0]) * all_columns, group_size);
  launches.add_groups(spec, p, tensors, groups * std::ssize(conv.parts), group_size);
}

}  // namespace

void offer_direct(const Gpu& gpu, const Convolution& conv, Algorithm layouts, Offers& offers) {
  // Each product takes two loads, and a work-item waits for a few at a time. With few columns,
  // neighbouring work-items read pixels that lie apart.
  const Part& part = conv.parts[0];
  const int64_t taps = part.y.window.kernel * part.x.window.kernel;
  const double scatter = conv.channels > 1 ? 1 + 4 / static_cast<double>(conv.columns) : 1;
  const double per_output =
      static_cast<double>(conv.depth_of(part)) * scatter + static_cast<double>(2 * taps + 4);
  const double throughput = static_cast<double>(conv.output_elements()) * per_output /
                            static_cast<double>(10 * gpu.units.count);
  const auto latency = static_cast<double>(350 * taps * ceil_div(conv.channels, 4));
  layouts.name = "direct";
  const double cost = Gpu::launch_cycles + std::hypot(throughput, latency);
  for (const int64_t group_size : {256, 128}) {
    offers.push_back(
        make_offer(gpu, layouts, std::to_string(group_size), cost, build_direct, group_size));
  }
}

}  // namespace tilewise::opencl
