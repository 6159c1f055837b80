#include "opencl/quantized/quantized.h"

namespace tilewise::opencl {
namespace {

abi::QuantizedPoolAxis quantized_pool_axis(const Window& window, bool counts_pads) {
  const Range counted = counts_pads ? Range{-window.pad_before, window.input + window.pad_after}
                                    : Range{0, window.input};
  return {.first = narrow(window.position(0)),
          .stride = narrow(window.stride),
          .taps = narrow(window.kernel),
          .dilation = narrow(window.dilation),
          .size = narrow(window.input),
          .first_counted = narrow(counted.begin),
          .counted = narrow(counted.size()),
          .outputs = divisor(window.output)};
}

void build_quantized_pool(Launches& launches, const Request& request) {
  const Pool2d& op = std::get<Quantized<Pool2d>>(request.op).op;
  const TensorInfo& input = request.input(0);
  const auto [y, x] = window_of(op, input.shape);
  const int64_t words = ceil_div(input.shape[1], 4);
  const abi::QuantizedPoolParameters p{.images = narrow(input.shape[0]),
                                       .channels = narrow(input.shape[1]),
                                       .words = divisor(words),
                                       .y = quantized_pool_axis(y, op.count_pads),
                                       .x = quantized_pool_axis(x, op.count_pads),
                                       .input = image_strides(input),
                                       .output = image_strides(request.output()),
                                       .is_average = op.function == Pool2d::Function::average,
                                       .bytes = signed_bytes(input),
                                       .factor = pool_factor(input, request.output(), 1),
                                       .store = argument(store_of(request.output()))};
  launches.add({"quantized_pool"}, p, {Slot::input(0), Slot::output()},
               p.images * y.output * x.output * words);
}

}  // namespace

Offers typed_offers(const Gpu& gpu, const Quantized<Pool2d>& op, const Request& request) {
  if (!can_index(window_of(op.op, request.input(0).shape))) return {};
  const Layout layout = Layout::channels_last();
  return sole_offer(gpu, {"fold", {layout}, layout}, build_quantized_pool);
}

}  // namespace tilewise::opencl
