// ScaledMultiply, and convolution and deconvolution in 16-bit fixed point.
#include "ops/fixed_point.h"

#include "core/strides.h"
#include "opencl/offers.h"
#include "opencl/quantized/fixed_point_parameters.h"

namespace tilewise::opencl {
namespace {

static_assert(abi::round_toward_zero == static_cast<int>(ScaledMultiply::Rounding::toward_zero));

abi::Rescaling rescaling_argument(const Rescaling& by) {
  return {by.multiplier, by.divisor, by.shift, static_cast<int>(by.rounding),
          by.saturates,  by.low,     by.high};
}

void build_scaled_multiply(Launches& launches, const Request& request) {
  const TensorInfo& a = request.input(0);
  const TensorInfo& b = request.input(1);
  const TensorInfo& output = request.output();
  const StrideList strides{output.strides, broadcast_to(a, output.shape).strides,
                           broadcast_to(b, output.shape).strides};
  const abi::ScaledMultiplyParameters p{
      argument(loops_over(output.shape, strides)), argument(output.type), argument(a.type),
      argument(b.type),
      rescaling_argument(rescaling_of(std::get<ScaledMultiply>(request.op), a, b, output))};
  launches.add({"scaled_multiply"}, p, {Slot::output(), Slot::input(0), Slot::input(1)},
               output.elements());
}

abi::FixedPointAxis fixed_point_axis(const Window& w, int64_t input_stride, int64_t weight_stride) {
  return {narrow(w.input),      narrow(w.kernel),     divisor(w.stride),    narrow(w.dilation),
          narrow(w.pad_before), narrow(input_stride), narrow(weight_stride)};
}

void build_fixed_point_conv(Launches& launches, const Request& request) {
  const TensorInfo& output = request.output();
  const FixedPointConvolution conv(request.op, request.input_infos(), output);
  const Dims& input = request.input(0).strides;
  const bool has_bias = request.inputs.size() > 2;
  const StrideList strides{
      output.strides, {input[0], 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}};
  const abi::FixedPointConvParameters p{
      .elements = argument(loops_over(output.shape, strides)),
      .y = fixed_point_axis(conv.window.y, input[2], conv.weights.row),
      .x = fixed_point_axis(conv.window.x, input[3], conv.weights.column),
      .is_transposed = conv.is_transposed,
      .group_inputs = narrow(conv.group_inputs),
      .group_outputs = divisor(conv.group_outputs),
      .channel_stride = narrow(input[1]),
      .group_stride = narrow(conv.weights.group),
      .input_stride = narrow(conv.weights.input),
      .output_stride = narrow(conv.weights.output),
      .has_bias = has_bias,
      .bias = argument(request.inputs.back().info.type),
      .bias_stride = narrow(request.inputs.back().info.strides[0]),
      .bias_shift = conv.bias_shift,
      .rescaling = rescaling_argument(conv.rescaling)};
  launches.add({"fixed_point_conv"}, p,
               {Slot::output(), Slot::input(0), Slot::input(1), has_bias ? Slot::input(2) : Slot{}},
               output.elements());
}

}  // namespace

Offers fixed_point_convolution_offers(const Gpu& gpu, const Request& request) {
  const FixedPointConvolution conv(request.op, request.input_infos(), request.output());
  if (!can_index(conv.window)) return {};
  return sole_offer(gpu, {"fixed_point"}, build_fixed_point_conv);
}

Offers typed_offers(const Gpu& gpu, const ScaledMultiply& /*op*/, const Request& /*request*/) {
  return sole_offer(gpu, {"elementwise"}, build_scaled_multiply);
}

}  // namespace tilewise::opencl
