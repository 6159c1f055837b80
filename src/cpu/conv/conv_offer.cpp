#include "cpu/conv/conv_offer.h"

namespace tilewise::cpu {
namespace {

ConvData data_of(const Call& call, bool has_bias, bool has_residual) {
  return {.input = call.input(0),
          .bias = has_bias ? call.input(2) : nullptr,
          .residual = has_residual ? call.input(call.inputs.size() - 1) : nullptr,
          .output = call.output(),
          .workspace = call.workspace};
}

Routine configure_routine(const ConvConfigure& configure, const Request& request,
                          WeightCache& cache) {
  const bool has_bias = request.operand_count() > 2;
  const bool has_residual = request.fusion.residual;
  if (const std::optional<Tensor>& weights = request.inputs[1].constant) {
    ConvRoutine routine = configure(request, *weights, cache);
    const auto run = [=, convolve = std::move(routine.run)](const Call& call) {
      convolve(data_of(call, has_bias, has_residual));
    };
    return {run, routine.workspace_bytes, routine.packed_bytes};
  }
  return {[=](const Call& call) {
    WeightCache for_this_run;
    const ConvRoutine routine =
        configure(request, Tensor::borrow(request.input(1), call.inputs[1]), for_this_run);
    const std::shared_ptr<std::byte> workspace = allocate(routine.workspace_bytes);
    routine.run(data_of({call.inputs, call.outputs, workspace.get()}, has_bias, has_residual));
  }};
}

}  // namespace

Convolution convolution_of(const ConvShape& shape, const Request& request,
                           const Unary& activation) {
  Convolution conv{shape, ImageStrides(request.input(0).strides),
                   ImageStrides(request.output().strides)};
  if (request.fusion.residual) conv.residual = ImageStrides(request.inputs.back().info.strides);
  conv.activation = activation_of(activation);
  return conv;
}

Offer conv_offer(const Request& request, std::string name, double cost, Layout input,
                 const ConvConfigure& configure) {
  std::vector<Layout> inputs{input, request.inputs[1].constant ? Layout::packed() : Layout{}};
  if (request.operand_count() > 2) inputs.push_back(Layout::dense());
  if (request.fusion.residual) inputs.push_back(Layout::channels_last());
  return {std::move(name), inputs, Layout::channels_last(),
          std::bind_front(configure_routine, configure), cost};
}

}  // namespace tilewise::cpu
