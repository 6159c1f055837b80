#include "graph/passes/rebuilder.h"

#include <utility>

#include "ops/movement.h"

namespace tilewise {

void Rebuilder::rebuild(FunctionRef<void(const Step&)> visit) {
  for (const Step& step : program_->steps) {
    for (const TensorId input : step.inputs) ++readers_[input];
  }
  for (const TensorId output : program_->outputs) ++readers_[output];
  for (Step& step : std::exchange(program_->steps, {})) {
    for (TensorId& input : step.inputs) input = renamed(input);
    visit(step);
  }
  for (TensorId& output : program_->outputs) output = renamed(output);
}

const Tensor* Rebuilder::constant(TensorId id) const {
  const std::optional<Tensor>& tensor = (*program_)[id].constant;
  return tensor ? &*tensor : nullptr;
}

const Step* Rebuilder::producer(TensorId id) const {
  return producers_.contains(id) ? &program_->steps[producers_.at(id)] : nullptr;
}

void Rebuilder::append(const Step& step) {
  producers_[step.output] = program_->steps.size();
  program_->steps.push_back(step);
}

TensorId Rebuilder::try_emit(const std::string& name, const Operator& op,
                             const std::vector<TensorId>& inputs,
                             std::optional<Quantization> quantization) {
  if (is_view(op) && constant(inputs[0]) != nullptr)
    return add_constant(constant_view(op, *constant(inputs[0])));
  std::vector<TensorInfo> infos;
  for (const TensorId input : inputs) infos.push_back(info(input));
  Validation checked = validate(op, infos);
  if (!checked) return absent;
  if (quantization) checked.outputs[0].quantization = quantization;
  const Step step{name, op, inputs, add_tensor(checked.outputs[0])};
  if (!is_view(op) && backend_->offers(program_->request_of(step)).empty()) return absent;
  append(step);
  return step.output;
}

void Rebuilder::rename(TensorId from, TensorId to) {
  names_[from] = to;
  readers_[to] += readers_.contains(from) ? readers_.at(from) : 1;
}

}  // namespace tilewise
