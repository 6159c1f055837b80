// The three transforms as operators of their own.
#include "opencl/conv/winograd_transforms.h"

namespace tilewise::opencl {
namespace {

/// `info` is [N, elements, tiles, channels].
Transformed in_tensor(const Slot& slot, const TensorInfo& info) {
  const Loops tiles{{info.shape[0], {info.strides[0]}}, {info.shape[2], {info.strides[2]}}};
  return {slot, 0, tiles, info.strides[1], info.shape[3]};
}

void build_input(Launches& launches, const Request& request) {
  const auto& op = std::get<WinogradInputTransform>(request.op);
  const auto [y, x] = window_of(op, request.input(0).shape);
  const Convolution conv{.output_size = {y.output, x.output},
                         .parts = {{{y}, {x}}},
                         .input_strides = image_strides(request.input(0))};
  add_input_transform(launches, {op.tile, op.kernel}, conv,
                      in_tensor(Slot::output(), request.output()));
}

void build_filter(Launches& launches, const Request& request) {
  const TensorInfo& weights = request.input(0);
  const Schemes schemes(std::get<WinogradFilterTransform>(request.op).tile,
                        {weights.shape[2], weights.shape[3]});
  add_filter_transform(launches, schemes, weights, request.output(),
                       {Slot::input(0), Slot::output(), {}});
}

void build_output(Launches& launches, const Request& request) {
  const auto& op = std::get<WinogradOutputTransform>(request.op);
  const Convolution conv{.output_size = op.output,
                         .output_strides = image_strides(request.output()),
                         .bias = request.inputs.size() > 1 ? Slot::input(1) : Slot{}};
  add_output_transform(launches, {op.tile, op.kernel}, in_tensor(Slot::input(0), request.input(0)),
                       conv);
}

}  // namespace

Offers offers(const Gpu& gpu, const WinogradInputTransform& op, const Request& request) {
  if (!can_index(window_of(op, request.input(0).shape))) return {};
  return sole_offer(gpu, {"transform", {Layout::channels_last()}, Layout::innermost(3)},
                    build_input);
}

Offers offers(const Gpu& gpu, const WinogradFilterTransform& /*op*/, const Request& /*request*/) {
  return sole_offer(gpu, {"transform", {}, Layout::innermost(2)}, build_filter);
}

Offers offers(const Gpu& gpu, const WinogradOutputTransform& /*op*/, const Request& /*request*/) {
  return sole_offer(gpu,
                    {"transform", {Layout::innermost(3), Layout::dense()}, Layout::channels_last()},
                    build_output);
}

}  // namespace tilewise::opencl
