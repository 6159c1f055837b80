#include "graph/passes/rewriter.h"

#include <utility>

#include "core/element.h"
#include "ops/describe.h"
#include "ops/infer.h"
#include "ops/movement.h"

namespace tilewise {

Rewriter::Rewriter(Program& program, const Backend& backend)
    : program_(&program), backend_(&backend), uses_(program.tensors.size()) {
  for (int index = 0; index < std::ssize(program.steps); ++index) {
    uses_[program.steps[index].output].producer = index;
    for (const TensorId input : program.steps[index].inputs) ++uses_[input].readers;
  }
  for (const TensorId output : program.outputs) ++uses_[output].readers;
}

Rewriter::Use& Rewriter::edit(TensorId id) {
  uses_.resize(program_->tensors.size());
  return uses_[id];
}

const Step* Rewriter::producer(TensorId id) const {
  const int index = use_of(id).producer;
  return index == no_step ? nullptr : &program_->steps[index];
}

Step* Rewriter::sole_producer(TensorId id) {
  if (producer(id) == nullptr || !has_one_reader(id)) return nullptr;
  return backend_fuses(*producer(id)) ? &program_->steps[uses_[id].producer] : nullptr;
}

Step* Rewriter::fusable_producer(TensorId id) {
  if (producer(id) == nullptr) return nullptr;
  const Unary* activation = activation_of(program_->steps[uses_[id].producer].op);
  const bool open = activation != nullptr && activation->function == Unary::Function::identity;
  return open ? sole_producer(id) : nullptr;
}

bool Rewriter::backend_fuses(const Step& step) const {
  return backend_->fuses(program_->request_of(step));
}

bool Rewriter::rely_on(const Assumptions::Relation& relation, const TensorIds& tensors) const {
  Assumptions::Condition condition{relation, {tensors.begin(), tensors.end()}};
  if (!program_->meets(condition)) return false;
  assumptions().add(std::move(condition));
  return true;
}

void Rewriter::release_producers(const TensorIds& tensors) const {
  for (const TensorId id : tensors) {
    if (producer(id)->origin != no_origin) assumptions().release_operator(producer(id)->origin);
  }
}

bool Rewriter::has_kernel(const Step& step) const {
  if (is_view(step.op)) return true;
  Request request = program_->request_of(step);
  // widen_halves() is yet to move it to float32.
  if (is_any<Attention>(step.op)) {
    for (Operand& input : request.inputs) {
      if (is_half(input.info.type))
        input = TensorInfo{DType::f32, input.info.shape, input.info.strides};
    }
    if (is_half(request.output().type)) request.outputs[0].type = DType::f32;
  }
  return !backend_->offers(request).empty();
}

bool Rewriter::can_run(const Step& step) const {
  // Later passes may change the types.
  std::vector<DType> types;
  for (const TensorId input : step.inputs) types.push_back(info(input).type);
  const auto gives_last = [op = step.op, types](Infos tensors) {
    SmallVector<TensorInfo, 5> inputs(tensors.begin(), tensors.end() - 1);
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i].type = types[i];
    try {
      return inferred_output(op, inputs).shape == tensors.back().shape;
    } catch (const Error&) {
      return false;
    }
  };
  TensorIds tensors = step.inputs;
  tensors.push_back(step.output);
  if (!program_->meets({gives_last, {tensors.begin(), tensors.end()}})) return false;
  const bool keeps_type = is_any<DequantizeBlocks>(step.op) || types[0] == info(step.output).type;
  return keeps_type && has_kernel(step) && rely_on(gives_last, tensors);
}

bool Rewriter::try_append(const Step& step) {
  if (!can_run(step)) return false;
  append(step);
  return true;
}

void Rewriter::merge(Step& producer, Step& consumer) {
  const auto* unary = std::get_if<Unary>(&consumer.op);
  *activation_of(producer.op) = unary != nullptr ? *unary : *activation_of(consumer.op);
  replace(producer, consumer);
}

void Rewriter::replace(Step& producer, Step& consumer) {
  producer.fused.emplace_back(name_of(consumer.op));
  producer.fused.insert(producer.fused.end(), consumer.fused.begin(), consumer.fused.end());
  uses_[producer.output].producer = no_step;
  producer.output = consumer.output;
  consumer = std::exchange(producer, Step{});
}

void Rewriter::rebuild(FunctionRef<void(const Step&)> visit) {
  for (Use& use : uses_) use.producer = no_step;
  for (Step& step : std::exchange(program_->steps, {})) {
    for (TensorId& input : step.inputs) input = renamed(input);
    visit(step);
  }
  for (TensorId& output : program_->outputs) output = renamed(output);
}

void Rewriter::append(const Step& step) {
  edit(step.output).producer = static_cast<int>(program_->steps.size());
  program_->steps.push_back(step);
}

TensorId Rewriter::try_emit(const Step& source, const Operator& op, const TensorIds& inputs,
                            std::optional<Quantization> quantization) {
  if (is_view(op) && constant(inputs[0]) != nullptr)
    return add_constant(constant_view(op, *constant(inputs[0])));
  std::vector<TensorInfo> infos;
  for (const TensorId input : inputs) infos.push_back(info(input));
  Validation checked = validate(op, infos);
  if (!checked) return absent;
  if (quantization) checked.outputs[0].quantization = quantization;
  Step step{source.name, op, inputs};
  if (op == source.op) step.origin = source.origin;
  step.output = program_->add_output_of(step, checked.outputs[0]);
  if (!has_kernel(step)) return absent;
  append(step);
  return step.output;
}

void Rewriter::rename(TensorId from, TensorId to) {
  edit(from).new_name = to;
  edit(to).readers += std::max(uses_[from].readers, 1);
}

TensorId Rewriter::renamed(TensorId id) const {
  const TensorId name = use_of(id).new_name;
  return name == absent ? id : name;
}

void remove_dead_steps(Program& program) {
  std::vector<bool> needed(program.tensors.size());
  for (const TensorId output : program.outputs) needed[output] = true;
  const auto is_dead = [&](const Step& step) {
    return step.output == absent || !needed[step.output];
  };
  for (auto step = program.steps.rbegin(); step != program.steps.rend(); ++step) {
    if (is_dead(*step)) continue;
    for (const TensorId input : step->inputs) needed[input] = true;
  }
  std::erase_if(program.steps, is_dead);
}

bool has_any_tensor(const Program& program, FunctionRef<bool(const TensorInfo&)> matches) {
  for (TensorId id = 0; id < program.tensor_count(); ++id) {
    if (matches(program[id].info)) return true;
  }
  return false;
}

std::optional<int> channel_axis(const Program& program, const Step& step) {
  if (!is(OperatorKind::product, step.op)) return std::nullopt;
  return is_any<MatMul>(step.op) ? program[step.output].info.rank() - 1 : 1;
}

}  // namespace tilewise
