#include "cpu/quantized/convolution.h"

#include "cpu/offers.h"
#include "cpu/quantized/formats.h"
#include "cpu/quantized/kernel_choice.h"
#include "ops/fixed_point.h"
#include "ops/phases.h"

namespace tilewise::cpu {
namespace {

using Parts = std::vector<IntegerConvolution>;
using ConfigurePart =
    std::function<Routine(const IntegerConvolution&, const Request&, WeightCache&)>;

IntegerConvolution part_of(const Request& request, const View& weights, const Phase& y,
                           const Phase& x, const Unary& activation) {
  const Dims& shape = weights.info.shape;
  Dims strides = request.output().strides;
  for (int64_t& stride : strides) stride *= size_of(request.output().type);
  ImageStrides output(strides);
  const int64_t start = output.offset(0, y.first_output, x.first_output);
  output.row *= y.output_step;
  output.pixel *= x.output_step;
  return {{request.input(0).shape[0], shape[0], shape[2], shape[1], y.window, x.window},
          ImageStrides(request.input(0).strides),
          output,
          start,
          weights,
          activation};
}

Parts parts_of(const Request& request) {
  const Dims& input = request.input(0).shape;
  const TensorInfo& weights = request.input(1);
  if (const auto* conv = std::get_if<Quantized<Conv2d>>(&request.op)) {
    const Window2d window = window_of(conv->op, input, weights.shape);
    Dims grouped = weights.shape;
    grouped[0] /= conv->op.groups;
    grouped.insert(0, conv->op.groups);
    return {part_of(request, {reshaped(weights, grouped).value()}, {window.y}, {window.x},
                    conv->op.activation)};
  }
  const Deconv2d& op = std::get<Quantized<Deconv2d>>(request.op).op;
  const Window2d window = window_of(op, input, weights.shape);
  Parts parts;
  for (int64_t row = 0; has_few_phases(window) && row < phase_count(window.y); ++row) {
    const Phase y = phase_of(window.y, row);
    for (int64_t column = 0; column < phase_count(window.x); ++column) {
      const Phase x = phase_of(window.x, column);
      parts.push_back(part_of(request, phase_weights(op, weights, y, x), y, x, op.activation));
    }
  }
  return parts;
}

Routine configure_parts(const ConfigurePart& configure, const Request& request,
                        WeightCache& cache) {
  Routine whole;
  std::vector<Routine> parts;
  for (const IntegerConvolution& conv : parts_of(request)) {
    const Routine& part = parts.emplace_back(configure(conv, request, cache));
    whole.workspace_bytes = std::max(whole.workspace_bytes, part.workspace_bytes);
  }
  whole.run = [parts = std::move(parts)](const Call& call) {
    for (const Routine& part : parts) part.run(call);
  };
  return whole;
}

Offers convolution_offers(const Machine& machine, const Request& request, const char* prefix) {
  if (request.input(0).elements() == 0 || request.input(1).elements() == 0) return {};
  if (has_fixed_point_sums(request.input(0)))
    return fixed_point_convolution_offers(machine, request);
  const Parts parts = parts_of(request);
  Offers offers;
  const auto add = [&](const char* name, const auto& cost_of, const ConfigurePart& configure) {
    double cost = 0;
    for (const IntegerConvolution& part : parts) {
      const std::optional<double> own = cost_of(part);
      if (!own) return;
      cost += *own;
    }
    offers.push_back({std::string(prefix) + name, product_layouts(request, Layout::channels_last()),
                      Layout::channels_last(), std::bind_front(configure_parts, configure), cost});
  };
  if (parts.empty()) return offers;
  for (const GemmKernel* kernel : integer_gemm_kernels(machine, request)) {
    add(kernel->name, std::bind_front(unfolded_cost, std::cref(machine), std::cref(*kernel)),
        std::bind_front(configure_unfolded, std::cref(machine), std::cref(*kernel)));
  }
  if (request.inputs[1].constant) {
    add("winograd_f2x2_3x3", std::bind_front(integer_winograd_cost, std::cref(machine)),
        std::bind_front(configure_integer_winograd, std::cref(machine)));
    add("depthwise", std::bind_front(integer_depthwise_cost, std::cref(machine)),
        std::bind_front(configure_integer_depthwise, std::cref(machine)));
  }
  return offers;
}

}  // namespace

Offers typed_offers(const Machine& machine, const Quantized<Conv2d>& /*op*/,
                    const Request& request) {
  return convolution_offers(machine, request, "");
}

Offers typed_offers(const Machine& machine, const Quantized<Deconv2d>& /*op*/,
                    const Request& request) {
  return convolution_offers(machine, request, "phases_");
}

}  // namespace tilewise::cpu
