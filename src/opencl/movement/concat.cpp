#include <cmath>

#include "core/arithmetic.h"
#include "opencl/movement/strided_copy.h"
#include "ops/movement.h"

namespace tilewise::opencl {
namespace {

constexpr size_t sources_per_join = abi::max_tensors - 1;

int axis_of(const Request& request) {
  return normalize_axis(std::get<Concat>(request.op).axis, request.output().rank());
}

void build_copies(Launches& launches, const Request& request) {
  const int axis = axis_of(request);
  int64_t start = 0;
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    const int64_t stop = start + request.input(i).shape[axis];
    if (!request.is_in_place(i)) {
      add_copy(launches, {Slot::input(i), {request.input(i)}},
               {Slot::output(), sliced(request.output(), axis, start, stop)});
    }
    start = stop;
  }
}

void build_joins(Launches& launches, const Request& request) {
  const TensorInfo& output = request.output();
  const int axis = axis_of(request);
  const int64_t element = size_of(output.type);
  Dims rows = output.shape;
  rows[axis] = 1;
  Slot target = Slot::output();
  for (size_t first = 0; first < request.inputs.size(); first += sources_per_join) {
    abi::JoinParameters p{};
    p.steps[0] = narrow(output.strides[axis]);
    std::vector<Slot> tensors{target};
    StrideList strides{output.strides};
    int64_t length = 0;
    for (size_t i = first; i < first + sources_per_join; ++i) {
      const bool exists = i < request.inputs.size();
      p.starts[tensors.size()] = narrow(length);
      p.steps[tensors.size()] = exists ? narrow(request.input(i).strides[axis]) : 0;
      tensors.push_back(exists ? Slot::input(i) : Slot{});
      if (!exists) continue;
      strides.push_back(request.input(i).strides);
      length += request.input(i).shape[axis];
    }
    p.rows = argument(loops_over(rows, strides));
    p.length = divisor(length);
    p.count = narrow(p.rows.count * length);
    launches.add({"join", {{"UNIT", unit_of(element)}}}, p, tensors,
                 ceil_div(p.count, abi::per_streaming_item));
    target = target + length * output.strides[axis] * element;
  }
}

}  // namespace

Offers concat_offers(const Gpu& gpu, const Request& request) {
  const TensorInfo& output = request.output();
  const int64_t inputs = std::ssize(request.inputs);
  if (!gpu.can_index(request)) {
    // An input that was placed with gaps would be out of the reach of the step that writes it.
    return sole_offer(gpu, {"copy", Layouts(inputs, Layout::dense())}, build_copies);
  }
  Offers offers;
  add_offers(gpu, {"copy"}, cost_by_copies(gpu, output, request.input(0).shape, inputs),
             build_copies, offers);
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    if (request.is_in_place(i) || requantization(request.input(i), output)) return offers;
  }
  const bool is_innermost = std::abs(output.strides[axis_of(request)]) == 1;
  const double cost = cost_by_streaming(gpu, output, ceil_div(inputs, sources_per_join));
  add_offers(gpu, {"stream"}, is_innermost ? cost : HUGE_VAL, build_joins, offers);
  return offers;
}

}  // namespace tilewise::opencl
