#include "cpu/elementwise/elementwise.h"

#include <cmath>

#include "core/strides.h"
#include "cpu/elementwise/broadcast_map.h"
#include "cpu/offers.h"

namespace tilewise::cpu {
namespace {

static_assert(static_cast<int>(MapFunction::power) == static_cast<int>(Binary::Function::power));

std::optional<MapFunction> map_function(Binary::Function function) {
  if (function == Binary::Function::prelu) return MapFunction::prelu;
  if (function > Binary::Function::power) return std::nullopt;
  return static_cast<MapFunction>(function);
}

Elementwise of_inputs(const Request& request, MapFunction function, const Unary& activation) {
  Elementwise result{function, activation};
  for (const Operand& input : request.inputs) result.operands.push_back(input.info);
  result.prepare = [last = request.inputs.size() - 1](const Call& call) {
    return Elementwise::Addresses{call.input(0), call.input(last)};
  };
  return result;
}

/// (x - mean) * factor + shift
Elementwise of_batch_norm(const BatchNorm& op, const TensorInfo& input,
                          WorkspaceLayout& workspace) {
  const int64_t channels = input.shape[1];
  Dims shape = Dims::filled(input.rank(), 1);
  shape[1] = channels;
  const TensorInfo vector = dense({.shape = shape});
  const auto prepare = [=, factors = workspace.add<float>(channels)](const Call& call) {
    float* factor = factors.in(call.workspace);
    for (int64_t c = 0; c < channels; ++c) {
      factor[c] = call.input(1)[c] / std::sqrt(call.input(4)[c] + op.epsilon);
    }
    return Elementwise::Addresses{call.input(0), call.input(3), factor, call.input(2)};
  };
  return {MapFunction::normalize, op.activation, {input, vector, vector, vector}, prepare};
}

Routine configure_elementwise(const Machine& machine, const Request& request) {
  WorkspaceLayout workspace;
  const Elementwise step = elementwise_of(request, workspace).value();
  const BroadcastMap map(machine, step.function, step.activation, step.operands, request.output(),
                         workspace);
  const auto run = [map, prepare = step.prepare](const Call& call) {
    map.run(prepare(call), call.output(), call.workspace);
  };
  return {run, workspace.bytes()};
}

}  // namespace

std::optional<Elementwise> elementwise_of(const Request& request, WorkspaceLayout& workspace) {
  if (!request.has_inputs_of({DType::f32})) return std::nullopt;
  if (const auto* op = std::get_if<Unary>(&request.op)) {
    return of_inputs(request, MapFunction::first, *op);
  }
  if (const auto* op = std::get_if<BatchNorm>(&request.op)) {
    return of_batch_norm(*op, request.input(0), workspace);
  }
  if (const auto* op = std::get_if<Binary>(&request.op)) {
    const std::optional<MapFunction> function = map_function(op->function);
    if (function) return of_inputs(request, *function, op->activation);
  }
  return std::nullopt;
}

Offers offers(const Machine& machine, const Unary& /*op*/, const Request& /*request*/) {
  return sole_offer(machine, "elementwise", {}, {}, configure_elementwise);
}

Offers offers(const Machine& machine, const Binary& op, const Request& /*request*/) {
  if (!map_function(op.function)) return {};
  return sole_offer(machine, "elementwise", {}, {}, configure_elementwise);
}

Offers offers(const Machine& machine, const BatchNorm& /*op*/, const Request& /*request*/) {
  const Layout vector = Layout::dense();
  return sole_offer(machine, "elementwise", {{}, vector, vector, vector, vector}, {},
                    configure_elementwise);
}

}  // namespace tilewise::cpu
