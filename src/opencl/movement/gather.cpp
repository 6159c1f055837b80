#include "opencl/bad_index.h"
#include "opencl/movement/movement_parameters.h"

namespace tilewise::opencl {
namespace {

/// The strides are those of the input and the indices along each axis of the output.
void add_gather(Launches& launches, const Request& request, int axis, const Dims& input_strides,
                const Dims& index_strides) {
  const TensorInfo& input = request.input(0);
  const TensorInfo& output = request.output();
  const int64_t size = input.shape[axis];
  const Slot report = add_index_report(launches, request.inputs[1], size);
  const abi::GatherParameters p{.elements = argument(loops_over(
                                    output.shape, {output.strides, input_strides, index_strides})),
                                .element = argument(input.type),
                                .index = argument(request.input(1).type),
                                .size = narrow(size),
                                .stride = narrow(input.strides[axis])};
  launches.add({"gather"}, p, {Slot::output(), Slot::input(0), Slot::input(1), report},
               output.elements());
}

void build_slices(Launches& launches, const Request& request) {
  const TensorInfo& indices = request.input(1);
  const int axis = normalize_axis(std::get<Gather>(request.op).axis, request.input(0).rank());
  Dims input_strides = request.input(0).strides;
  input_strides.erase(axis);
  Dims index_strides = Dims::filled(request.output().rank(), 0);
  for (int i = 0; i < indices.rank(); ++i) {
    input_strides.insert(axis, 0);
    index_strides[axis + i] = indices.strides[i];
  }
  add_gather(launches, request, axis, input_strides, index_strides);
}

void build_elements(Launches& launches, const Request& request) {
  Dims input_strides = request.input(0).strides;
  const int axis = normalize_axis(std::get<GatherElements>(request.op).axis, input_strides.size());
  input_strides[axis] = 0;
  add_gather(launches, request, axis, input_strides, request.input(1).strides);
}

}  // namespace

Offers typed_offers(const Gpu& gpu, const Gather& /*op*/, const Request& /*request*/) {
  return untuned_offer(gpu, {"gather"}, build_slices);
}

Offers typed_offers(const Gpu& gpu, const GatherElements& /*op*/, const Request& /*request*/) {
  return untuned_offer(gpu, {"gather"}, build_elements);
}

}  // namespace tilewise::opencl
