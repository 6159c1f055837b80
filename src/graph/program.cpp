#include "graph/program.h"

namespace tilewise {

TensorId Program::add_tensor(const TensorInfo& info) {
  tensors.push_back({info});
  return static_cast<TensorId>(tensors.size()) - 1;
}

TensorId Program::add_constant(const Tensor& tensor) {
  const TensorId id = add_tensor(tensor.info());
  tensors[id].constant = tensor;
  return id;
}

Request Program::request_of(const Step& step) const {
  Request request{.op = step.op,
                  .outputs = {tensors[step.output].info},
                  .fusion = step.fusion,
                  .reports_overflow = may_overflow};
  for (const TensorId id : step.inputs) {
    const ProgramTensor& input = tensors[id];
    request.inputs.push_back(input.constant ? Operand(*input.constant) : Operand(input.info));
  }
  return request;
}

}  // namespace tilewise
