#include "cpu/conv/conv_offer.h"
#include "cpu/offers.h"

namespace tilewise::cpu {

Offers offers(const Machine& machine, const Conv2d& op, const Request& request) {
  const Dims& weights = request.input(1).shape;
  const Window2d window = window_of(op, request.input(0).shape, weights);
  const ConvShape shape{request.input(0).shape[0], op.groups, weights[1],
                        weights[0] / op.groups,    window.y,  window.x};
  const Dims grouped{op.groups, shape.group_outputs, weights[1], weights[2], weights[3]};

  Offers result;
  for (const ConvAlgorithm& algorithm : conv_algorithms(machine, shape)) {
    const auto configure = [=](const Request& placed, const Tensor& tensor, WeightCache& cache) {
      return algorithm.configure(convolution_of(shape, placed, op.activation),
                                 {tensor.reshape(grouped), placed.fusion.channel_scale}, cache);
    };
    const Layout input = algorithm.takes_any_input() ? Layout{} : Layout::channels_last();
    result.push_back(conv_offer(request, algorithm.name, algorithm.cost, input, configure));
  }
  return result;
}

}  // namespace tilewise::cpu
