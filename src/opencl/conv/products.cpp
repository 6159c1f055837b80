// The offers for Conv2d, Deconv2d and MatMul. All of one request take the same layouts.
#include <cmath>

#include "backend/winograd_weights.h"
#include "opencl/conv/convolution.h"

namespace tilewise::opencl {
namespace {

/// The kernels take any strides, and are fastest with the channels innermost. With only a few, as
/// in a picture, a change of layout would cost more than it saves.
Layout layout_for(const TensorInfo& info, int channel_axis) {
  constexpr int64_t few = 4;
  return info.shape[channel_axis] > few ? Layout::innermost(channel_axis) : Layout{};
}

Offers image_offers(const Gpu& gpu, const Request& request) {
  const std::optional<Convolution> conv = convolution_of(gpu, request);
  if (!conv) return {};
  const Algorithm layouts = product_layouts(request, 1, 1);
  Offers offers;
  offer_gemm(gpu, *conv, layouts, offers);
  offer_direct(gpu, *conv, layouts, offers);
  if (std::holds_alternative<Deconv2d>(request.op)) {
    for (Offer& offer : offers) offer.algorithm.insert(0, "phases_");
    return offers;
  }
  offer_depthwise(gpu, *conv, layouts, offers);
  if (!gpu.winograd) return offers;
  const auto direct_offers = std::ssize(offers);
  offer_winograd(gpu, *conv, layouts, offers);
  // The guard needs to know the weights, and the host cannot see those that are fed.
  const Operand& weights = request.inputs[1];
  if (std::ssize(offers) > direct_offers && (!weights.constant || has_exact_sums(weights))) {
    for (Offer& offer : std::span(offers).subspan(direct_offers)) offer.cost = HUGE_VAL;
  }
  return offers;
}

}  // namespace

Algorithm product_layouts(const Request& request, int input_axis, int output_axis) {
  const Layout output = layout_for(request.output(), output_axis);
  Algorithm layouts{"",
                    {layout_for(request.input(0), input_axis),
                     request.inputs[1].constant ? Layout::packed() : Layout{}},
                    output};
  layouts.inputs.resize(request.operand_count(), Layout::dense());
  if (request.fusion.residual) layouts.inputs.push_back(output);
  return layouts;
}

Offers offers(const Gpu& gpu, const Conv2d& /*op*/, const Request& request) {
  return image_offers(gpu, request);
}

Offers offers(const Gpu& gpu, const Deconv2d& /*op*/, const Request& request) {
  return image_offers(gpu, request);
}

Offers offers(const Gpu& gpu, const MatMul& /*op*/, const Request& request) {
  Offers offers;
  if (const std::optional<Convolution> conv = convolution_of(gpu, request)) {
    offer_gemm(gpu, *conv,
               product_layouts(request, request.input(0).rank() - 1, request.output().rank() - 1),
               offers);
  }
  return offers;
}

double least_cost(const Gpu& gpu, const Request& request) {
  const auto* product = std::get_if<MatMul>(&request.op);
  const Offers all =
      product != nullptr ? offers(gpu, *product, request) : image_offers(gpu, request);
  return std::ranges::min(all, {}, &Offer::cost).cost;
}

double cost_of_pass(const Gpu& gpu, const TensorInfo& tensor) {
  const auto bytes = static_cast<double>(2 * tensor.elements() * size_of(tensor.type));
  return 2 * Gpu::launch_cycles + gpu.memory_cycles(bytes / sizeof(float));
}

}  // namespace tilewise::opencl
