#include "opencl/offers.h"
#include "opencl/reduce/reduce_parameters.h"

namespace tilewise::opencl {
namespace {

abi::PoolAxis axis_of(const Window& w) {
  return {narrow(w.input),     divisor(w.output),    narrow(w.kernel),   narrow(w.stride),
          divisor(w.dilation), narrow(w.pad_before), narrow(w.pad_after)};
}

bool has_channel_quads(const TensorInfo& info) {
  const auto along = [&](int axis) { return Loop{info.shape[axis], {info.strides[axis]}}; };
  return has_quads({along(0), along(2), along(3)}, along(1), 0);
}

void build_pool(Launches& launches, const Request& request) {
  const auto& op = std::get<Pool2d>(request.op);
  const Dims& shape = request.input(0).shape;
  const auto [y, x] = window_of(op, shape);
  const int64_t channel_items = ceil_div(shape[1], abi::per_item);
  const abi::PoolParameters p{
      .count = narrow(shape[0] * y.output * x.output * channel_items),
      .channels = narrow(shape[1]),
      .channel_items = divisor(channel_items),
      .y = axis_of(y),
      .x = axis_of(x),
      .input = image_strides(request.input(0)),
      .output = image_strides(request.output()),
      .is_average = op.function == Pool2d::Function::average,
      .counts_pads = op.count_pads,
      .has_quads = has_channel_quads(request.input(0)) && has_channel_quads(request.output())};
  launches.add_for_types({"pool"}, p, {Slot::input(0), Slot::output()}, p.count);
}

}  // namespace

Offers offers(const Gpu& gpu, const Pool2d& op, const Request& request) {
  if (!can_index(window_of(op, request.input(0).shape))) return {};
  // One work-item sums a whole window in float, which beyond this is too slow and too coarse.
  constexpr int64_t most_terms = 1 << 14;
  const bool sums = op.function == Pool2d::Function::average;
  if (sums && op.kernel.height * op.kernel.width > most_terms) return {};
  return sole_offer(gpu, {"fold", {Layout::channels_last()}, Layout::channels_last()}, build_pool);
}

}  // namespace tilewise::opencl
