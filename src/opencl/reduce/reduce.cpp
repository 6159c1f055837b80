#include "opencl/reduce/runs.h"
#include "ops/reduction.h"

namespace tilewise::opencl {
namespace {

void build_reduction(Launches& launches, const Request& request) {
  const auto& op = std::get<Reduce>(request.op);
  const TensorInfo& input = request.input(0);
  const Dims output_strides = spread_over_input(op, request.output(), input.shape).strides;
  const Runs runs =
      runs_of(input.shape, kept_shape(op, input.shape), {input.strides, output_strides});
  const int function = op.function == Reduce::Function::min   ? abi::binary_min
                       : op.function == Reduce::Function::max ? abi::binary_max
                                                              : abi::binary_add;
  const int64_t terms = op.function == Reduce::Function::mean ? count_of(runs.within) : 1;
  add_reduction(launches,
                {runs, function, static_cast<float>(terms), Slot::input(0), Slot::output()});
}

}  // namespace

Offers offers(const Gpu& gpu, const Reduce& op, const Request& /*request*/) {
  // A partial product may overflow a float where the whole does not.
  if (op.function == Reduce::Function::product) return {};
  return sole_offer(gpu, {"fold"}, build_reduction);
}

}  // namespace tilewise::opencl
