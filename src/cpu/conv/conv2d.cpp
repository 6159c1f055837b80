#include <cmath>

#include "backend/winograd_weights.h"
#include "cpu/conv/conv_offer.h"
#include "cpu/offers.h"

namespace tilewise::cpu {
namespace {

/// The copies that the planar algorithm adds, less those that it saves. Amid channels-last layers,
/// it needs one on each side. A planar input spares the copy that the others need, and its
/// output may well stay planar too.
double cost_of_planes(const Request& request) {
  const TensorInfo& input = request.input(0);
  const auto of_copy = [](const TensorInfo& tensor) {
    return tensor.shape[1] > 1 ? transposition_cost(tensor.elements()) : 0;
  };
  if (Layout::channels_last().accepts(input)) return of_copy(input) + of_copy(request.output());
  return of_copy(request.output()) / 2 - of_copy(input);
}

}  // namespace

Offers offers(const Machine& machine, const Conv2d& op, const Request& request) {
  const ConvShape shape = shape_of(request);
  Offers result;
  std::optional<bool> is_exact;
  for (const ConvAlgorithm& algorithm : conv_algorithms(machine, shape)) {
    const auto configure = [=](const Request& placed, const Tensor& tensor, WeightCache& cache) {
      return algorithm.configure(convolution_of(shape, placed, op.activation),
                                 weights_of(placed, tensor), cache);
    };
    const bool is_winograd = algorithm.family == ConvAlgorithm::Family::winograd;
    if (is_winograd && !is_exact) is_exact = has_exact_sums(request.inputs[1]);
    const bool is_unfit = is_winograd && is_exact.value();
    const bool is_planar = algorithm.family == ConvAlgorithm::Family::planar;
    const double cost = algorithm.cost + (is_planar ? cost_of_planes(request) : 0);
    result.push_back(
        conv_offer(request, algorithm.name, is_unfit ? HUGE_VAL : cost, algorithm, configure));
  }
  return result;
}

}  // namespace tilewise::cpu
