#include "graph/passes/rewriter.h"

#include <utility>

#include "ops/describe.h"

namespace tilewise {
namespace {

/// Null for an operator that has none.
Unary* activation_of(Operator& op) {
  const auto find = [](auto& each) -> Unary* {
    if constexpr (requires { each.activation; }) return &each.activation;
    return nullptr;
  };
  return std::visit(find, op);
}

}  // namespace

Rewriter::Rewriter(Program& program, const Backend& backend)
    : program_(&program),
      backend_(&backend),
      producers_(program.tensors.size()),
      readers_(program.tensors.size()) {
  for (Step& step : program.steps) {
    producers_[step.output] = &step;
    for (const TensorId input : step.inputs) ++readers_[input];
  }
  for (const TensorId output : program.outputs) ++readers_[output];
}

const Step* Rewriter::producer(TensorId id) const {
  return id < std::ssize(producers_) ? producers_[id] : nullptr;
}

Step* Rewriter::sole_producer(TensorId id) {
  if (producer(id) == nullptr || readers_[id] != 1) return nullptr;
  return backend_fuses(*producers_[id]) ? producers_[id] : nullptr;
}

Step* Rewriter::fusable_producer(TensorId id) {
  const Unary* activation = producer(id) != nullptr ? activation_of(producers_[id]->op) : nullptr;
  const bool open = activation != nullptr && activation->function == Unary::Function::identity;
  return open ? sole_producer(id) : nullptr;
}

bool Rewriter::backend_fuses(const Step& step) const {
  return backend_->fuses(program_->request_of(step));
}

void Rewriter::merge(Step& producer, Step& consumer) {
  const auto* unary = std::get_if<Unary>(&consumer.op);
  *activation_of(producer.op) = unary != nullptr ? *unary : *activation_of(consumer.op);
  replace(producer, consumer);
}

void Rewriter::replace(Step& producer, Step& consumer) {
  producer.fused.emplace_back(name_of(consumer.op));
  producer.fused.insert(producer.fused.end(), consumer.fused.begin(), consumer.fused.end());
  producers_[producer.output] = nullptr;
  producer.output = consumer.output;
  consumer = std::exchange(producer, Step{});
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

std::optional<int> channel_axis(const Program& program, const Step& step) {
  if (std::holds_alternative<Conv2d>(step.op) || std::holds_alternative<Deconv2d>(step.op))
    return 1;
  if (std::holds_alternative<MatMul>(step.op)) return program[step.output].info.rank() - 1;
  return std::nullopt;
}

}  // namespace tilewise
