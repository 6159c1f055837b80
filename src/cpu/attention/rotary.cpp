#include <algorithm>

#include "cpu/offers.h"
#include "cpu/rows.h"
#include "ops/attention.h"

namespace tilewise::cpu {
namespace {

Routine configure_rotary(const Machine& machine, const Request& request) {
  const auto op = std::get<RotaryEmbedding>(request.op);
  const TensorInfo& x = request.input(0);
  const int64_t length = x.shape.back();
  const int64_t size = rotated_size(op, x);
  const int64_t angles = request.input(1).shape.back();
  Dims table = x.shape;
  table[x.rank() - 1] = angles;
  const StrideList strides{request.output().strides, x.strides,
                           broadcast_to(request.input(1), table).strides,
                           broadcast_to(request.input(2), table).strides};
  const auto rotate = [=, &machine](const Call& call, const Offsets& start) {
    const float* input = call.input(0) + start[1];
    float* output = call.output() + start[0];
    machine.kernels.rotate({size / 2, op.interleaved, angles == size, input,
                            call.input(1) + start[2], call.input(2) + start[3], output});
    std::copy(input + size, input + length, output + size);
  };
  return for_each_row(machine, x.shape, x.rank() - 1, x.rank(), strides, rotate);
}

}  // namespace

Offers offers(const Machine& machine, const RotaryEmbedding& /*op*/, const Request& request) {
  const Layout rows = Layout::innermost(request.output().rank() - 1);
  const Layout table = Layout::innermost(request.input(1).rank() - 1);
  return sole_offer(machine, "rows", {rows, table, table}, rows, configure_rotary);
}

}  // namespace tilewise::cpu
