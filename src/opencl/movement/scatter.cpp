// ScatterElements: a copy, a sort of the indices, and a kernel that needs no atomics.
#include "opencl/bad_index.h"
#include "opencl/movement/strided_copy.h"
#include "opencl/ranking/sort.h"

namespace tilewise::opencl {
namespace {

/// Lines of indices that a broadcast repeats, as for ScatterND, are sorted once.
Sort sort_by_target(const Request& request) {
  TensorInfo lines = request.input(1);
  const int axis = normalize_axis(std::get<ScatterElements>(request.op).axis, lines.rank());
  for (int other = 0; other < lines.rank(); ++other) {
    if (other != axis && lines.strides[other] == 0) lines.shape[other] = 1;
  }
  return {.input = lines,
          .output = rows_of_indices(lines.shape, axis),
          .axis = axis,
          .wrap = request.output().shape[axis]};
}

void build_scatter(Launches& launches, const Request& request) {
  const TensorInfo& indices = request.input(1);
  const TensorInfo& updates = request.input(2);
  const TensorInfo& output = request.output();
  add_copy(launches, {Slot::input(0), {request.input(0)}}, {Slot::output(), {output}});
  if (updates.elements() == 0) return;

  const Sort sort = sort_by_target(request);
  const int axis = sort.axis;
  Slot order;
  if (updates.shape[axis] > 1) {
    order = launches.scratch(sort.output.elements(), DType::i64);
    add_sort(launches, sort, Slot::input(1), order);
  }

  const auto of_lines = [axis](Dims strides) {
    strides[axis] = 0;
    return strides;
  };
  Dims ranks = Dims::filled(updates.rank(), 0);
  ranks[axis] = 1;
  const StrideList strides{updates.strides, of_lines(output.strides), of_lines(indices.strides),
                           of_lines(broadcast_to(sort.output, updates.shape).strides), ranks};
  const std::optional<Binary::Function> function = std::get<ScatterElements>(request.op).combine;
  const abi::ScatterParameters p{
      .updates = argument(loops_over(updates.shape, strides)),
      .element = argument(output.type),
      .index = argument(indices.type),
      .function = function ? static_cast<int>(*function) : abi::binary_none,
      .size = narrow(output.shape[axis]),
      .length = narrow(updates.shape[axis]),
      .output_stride = narrow(output.strides[axis]),
      .index_stride = narrow(indices.strides[axis]),
      .update_stride = narrow(updates.strides[axis])};
  const Slot report = add_index_report(launches, request.inputs[1], output.shape[axis]);
  launches.add({"scatter"}, p, {Slot::output(), Slot::input(1), Slot::input(2), order, report},
               updates.elements());
}

}  // namespace

Offers typed_offers(const Gpu& gpu, const ScatterElements& op, const Request& request) {
  const DType type = request.output().type;
  if (op.combine && (!has_arithmetic(type) || type == DType::boolean)) return {};
  if (request.input(1).elements() > 0 && !has_room_for(gpu, sort_by_target(request))) return {};
  return untuned_offer(gpu, {"scatter"}, build_scatter);
}

}  // namespace tilewise::opencl
