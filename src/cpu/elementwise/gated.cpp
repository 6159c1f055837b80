#include "cpu/offers.h"
#include "cpu/rows.h"

namespace tilewise::cpu {
namespace {

Routine configure_gated(const Machine& machine, const Request& request) {
  const TensorInfo& output = request.output();
  const Activation activation = activation_of(std::get<GatedActivation>(request.op).function);
  const auto gate = [&machine, activation, length = output.shape.back()](const Call& call,
                                                                         const Offsets& start) {
    float* row = call.output() + start[0];
    machine.kernels.map({.rows = 1,
                         .columns = length,
                         .operands = {{call.input(0) + start[1]}},
                         .output = row,
                         .activation = activation});
    machine.kernels.map({.function = MapFunction::multiply,
                         .rows = 1,
                         .columns = length,
                         .operands = {{row}, {call.input(1) + start[2]}},
                         .output = row});
  };
  return for_each_row(machine, output.shape, output.rank() - 1, output.rank(),
                      {output.strides, request.input(0).strides, request.input(1).strides}, gate);
}

}  // namespace

Offers offers(const Machine& machine, const GatedActivation& /*op*/, const Request& request) {
  if (request.output().rank() == 0) return {};
  const Layout rows = Layout::innermost(request.output().rank() - 1);
  return sole_offer(machine, "rows", {rows, rows}, rows, configure_gated);
}

}  // namespace tilewise::cpu
