#include "graph/program.h"

#include <cstring>

#include "ops/movement.h"

#include "ops/traits.h"

namespace tilewise {

bool holds(const ProgramTensor& tensor, const TensorInfo& info, const Tensor* constant) {
  if (tensor.info != info || tensor.constant.has_value() != (constant != nullptr)) return false;
  if (!tensor.constant || tensor.constant->raw_data() == constant->raw_data()) return true;
  const Bytes bytes = bytes_spanned(info);
  const auto start = [&](const Tensor& each) {
    return static_cast<const std::byte*>(each.raw_data()) + bytes.begin;
  };
  return bytes.size == 0 || std::memcmp(start(*tensor.constant), start(*constant), bytes.size) == 0;
}

TensorId Program::add_tensor(const TensorInfo& info) {
  tensors.emplace_back(info);
  return tensor_count() - 1;
}

TensorId Program::add_constant(const Tensor& tensor) {
  tensors.emplace_back(tensor.info(), tensor);
  return tensor_count() - 1;
}

Request Program::request_of(const Step& step) const {
  Request request{
      .op = {}, .outputs = {tensors[step.output].info}, .reports_overflow = may_overflow};
  set_operator(request, step);
  request.inputs.reserve(step.inputs.size());
  for (const TensorId id : step.inputs) {
    const ProgramTensor& input = tensors[id];
    request.inputs.push_back(input.constant ? Operand(*input.constant) : Operand(input.info));
  }
  return request;
}

TensorId Program::add_output_of(const Step& step, const TensorInfo& info) {
  Derivation derivation{step};
  for (const TensorId input : step.inputs) derivation.inputs.push_back(tensors[input].info);
  derivation.step.output = add_tensor(info);
  return derivations.emplace_back(std::move(derivation)).step.output;
}

TensorId Program::add_like(TensorId model, DType type) {
  return add_output_of({{}, Copy{}, {model}}, dense({type, tensors[model].info.shape}));
}

TensorId Program::add_converted(TensorId constant, Derivation::Conversion conversion,
                                WeightCache& cache) {
  const TensorId converted = add_constant(conversion(tensors[constant].constant.value(), cache));
  derivations.push_back({.step = {{}, Copy{}, {constant}, converted}, .conversion = conversion});
  return converted;
}

const Tensor* Program::read_constant(TensorId id) const {
  const std::optional<Tensor>& constant = tensors[id].constant;
  if (!constant) return nullptr;
  assumptions.pin_elements(id);
  return &*constant;
}

bool Program::is_constant_with(Assumptions::Property property, TensorId id) const {
  const std::optional<Tensor>& constant = tensors[id].constant;
  if (!constant) return false;
  assumptions.pin_property(id, property);
  return property(*constant);
}

bool Program::meets(const Assumptions::Condition& condition) const {
  SmallVector<TensorInfo, 6> infos;
  for (const TensorId id : condition.tensors) infos.push_back(tensors[id].info);
  return condition.holds(infos);
}

void set_operator(Request& request, const Step& step) {
  request.op = step.op;
  request.has_trained_weights = step.has_trained_weights;
  request.fusion = step.fusion;
  std::vector<float>& scale = request.fusion.channel_scale;
  if (scale.size() != 1) return;
  const Dims& shape = request.output().shape;
  scale.resize(is_any<MatMul>(step.op) ? shape.back() : shape[1], float{scale[0]});
}

}  // namespace tilewise
