#include <cmath>

#include "backend/winograd_weights.h"
#include "cpu/conv/conv_offer.h"
#include "cpu/offers.h"

namespace tilewise::cpu {

Offers offers(const Machine& machine, const Conv2d& op, const Request& request) {
  const ConvShape shape = shape_of(request);
  Offers result;
  std::optional<bool> is_exact;
  for (const ConvAlgorithm& algorithm : conv_algorithms(machine, shape)) {
    const auto configure = [=](const Request& placed, const Tensor& tensor, WeightCache& cache) {
      return algorithm.configure(convolution_of(shape, placed, op.activation),
                                 weights_of(placed, tensor), cache);
    };
    const Layout input = algorithm.takes_any_input() ? Layout{} : Layout::channels_last();
    const bool is_winograd = algorithm.family == ConvAlgorithm::Family::winograd;
    if (is_winograd && !is_exact) is_exact = has_exact_sums(request.inputs[1]);
    const bool is_unfit = is_winograd && is_exact.value();
    result.push_back(conv_offer(request, algorithm.name, is_unfit ? HUGE_VAL : algorithm.cost,
                                input, configure));
  }
  return result;
}

}  // namespace tilewise::cpu
