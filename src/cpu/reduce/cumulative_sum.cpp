// CumulativeSum. Each task takes some lines whole, so the order of its sums is the reference's.
#include "core/loop_nest.h"
#include "cpu/offers.h"

namespace tilewise::cpu {
namespace {

Routine configure_scan(const Machine& machine, const Request& request) {
  const auto& op = std::get<CumulativeSum>(request.op);
  const TensorInfo& input = request.input(0);
  const TensorInfo& output = request.output();
  const int axis = normalize_axis(op.axis, input.rank());
  Dims others = input.shape;
  others[axis] = 1;
  LoopNest outer(others, {input.strides, output.strides});
  const Loop lines = outer.take_innermost();
  const Scan shape{.input_stride = lines.strides[0],
                   .output_stride = lines.strides[1],
                   .length = input.shape[axis],
                   .input_step = input.strides[axis],
                   .output_step = output.strides[axis]};
  const int64_t width =
      shape.input_stride == 1 ? widest_fold : std::min(widest_fold, ceil_div(8192, shape.length));
  const int64_t groups = ceil_div(lines.size, width);
  const auto scan = machine.typed_kernels.scan(op.multiplies, input.type);
  return {[=, &machine, size = size_of(input.type)](const Call& call) {
    machine.pool.parallel_for(outer.count() * groups, [&](int64_t task, int /*worker*/) {
      const Offsets start = outer.offsets(task / groups);
      const int64_t first = task % groups * width;
      Scan job = shape;
      job.count = std::min(width, lines.size - first);
      job.input = call.inputs[0] + (start[0] + first * job.input_stride) * size;
      job.output = call.outputs[0] + (start[1] + first * job.output_stride) * size;
      scan(job);
    });
  }};
}

}  // namespace

Offers typed_offers(const Machine& machine, const CumulativeSum& op, const Request& request) {
  if (machine.typed_kernels.scan(op.multiplies, request.input(0).type) == nullptr) return {};
  return sole_offer(machine, "scan", {}, {}, configure_scan);
}

}  // namespace tilewise::cpu
