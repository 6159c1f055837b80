#include "reference/reference.h"

#include "reference/operators.h"

namespace tilewise::reference {
namespace {

Routine configure(const Request& request, WeightCache& /*cache*/) {
  return {[request](const Call& call) {
    std::vector<Tensor> inputs;
    inputs.reserve(request.inputs.size());
    for (size_t i = 0; i < request.inputs.size(); ++i) {
      inputs.push_back(Tensor::borrow(request.input(i), call.inputs[i]));
    }
    evaluate(request.op, inputs, Tensor::borrow(request.output(), call.outputs[0]));
  }};
}

}  // namespace

void evaluate(const Operator& op, Tensors inputs, const Tensor& output) {
  if (output.info().elements() == 0) return;
  std::visit([&](const auto& each) { compute(each, inputs, output); }, op);
}

Offer offer() { return {.algorithm = std::string(algorithm), .configure = configure}; }

}  // namespace tilewise::reference
