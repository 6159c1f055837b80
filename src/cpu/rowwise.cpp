// Softmax and LayerNorm: a kernel for each contiguous row.
#include "core/loop_nest.h"
#include "core/strides.h"
#include "cpu/offers.h"

namespace tilewise::cpu {
namespace {

/// A row is the axes [first, last). It calls `kernel(call, input, output, length)`.
template <typename Kernel>
Routine for_each_row(const Machine& machine, const Request& request, int first, int last,
                     Kernel kernel) {
  Dims shape = request.output().shape;
  const int64_t length = product(shape, first, last);
  std::fill(shape.begin() + first, shape.begin() + last, 1);
  const LoopNest rows(shape, {request.output().strides, request.input(0).strides});
  const int64_t count = rows.count();
  const int64_t per_task = ceil_div(4096, length);
  return {[=, &machine](const Call& call) {
    machine.pool.parallel_for(ceil_div(count, per_task), [&](int64_t task, int /*worker*/) {
      for (int64_t row = task * per_task; row < std::min((task + 1) * per_task, count); ++row) {
        const Offsets start = rows.offsets(row);
        kernel(call, call.input(0) + start[1], call.output() + start[0], length);
      }
    });
  }};
}

Routine configure_softmax(const Machine& machine, const Request& request) {
  const int axis = normalize_axis(std::get<Softmax>(request.op).axis, request.output().rank());
  const auto kernel = [&machine](const Call&, const float* input, float* output, int64_t length) {
    machine.kernels.softmax(input, output, length);
  };
  return for_each_row(machine, request, axis, axis + 1, kernel);
}

Routine configure_layer_norm(const Machine& machine, const Request& request) {
  const auto op = std::get<LayerNorm>(request.op);
  const int rank = request.output().rank();
  const auto kernel = [&machine, op](const Call& call, const float* input, float* output,
                                     int64_t length) {
    const float* shift = call.inputs.size() > 2 ? call.input(2) : nullptr;
    machine.kernels.layer_norm({length, input, call.input(1), shift, op.epsilon, output});
  };
  return for_each_row(machine, request, normalize_axis(op.axis, rank), rank, kernel);
}

}  // namespace

Offers offers(const Machine& machine, const Softmax& op, const Request& request) {
  const Layout rows = Layout::innermost(normalize_axis(op.axis, request.output().rank()));
  return sole_offer(machine, "rows", {rows}, rows, configure_softmax);
}

Offers offers(const Machine& machine, const LayerNorm& op, const Request& request) {
  const int last = request.output().rank() - 1;
  const bool one_axis = normalize_axis(op.axis, last + 1) == last;
  const Layout rows = one_axis ? Layout::innermost(last) : Layout::dense();
  return sole_offer(machine, "rows", {rows, Layout::dense(), Layout::dense()}, rows,
                    configure_layer_norm);
}

}  // namespace tilewise::cpu
