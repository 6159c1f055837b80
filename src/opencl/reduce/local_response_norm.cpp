#include "opencl/offers.h"
#include "opencl/reduce/reduce_parameters.h"
#include "ops/local_response.h"

namespace tilewise::opencl {
namespace {

void build_local_response_norm(Launches& launches, const Request& request) {
  const auto& op = std::get<LocalResponseNorm>(request.op);
  const TensorInfo& x = request.input(0);
  const ResponseWindow window(op, x.shape);
  const auto along = [&](int axis) {
    return abi::ResponseAxis{narrow(x.shape[axis]), narrow(x.strides[axis]),
                             narrow(window.before[axis]), narrow(window.after[axis])};
  };
  const StrideList strides{
      request.output().strides, x.strides, {0, 1, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}};
  const abi::LocalResponseParameters p{.elements = argument(loops_over(x.shape, strides)),
                                       .channels = along(1),
                                       .rows = along(2),
                                       .columns = along(3),
                                       .factor = static_cast<float>(window.factor),
                                       .beta = op.beta,
                                       .bias = op.bias};
  launches.add_for_types({"local_response_norm"}, p, {Slot::output(), Slot::input(0)},
                         x.elements());
}

}  // namespace

Offers offers(const Gpu& gpu, const LocalResponseNorm& op, const Request& request) {
  if (ResponseWindow(op, request.input(0).shape).terms > most_response_terms) return {};
  return sole_offer(gpu, {"pixels"}, build_local_response_norm);
}

}  // namespace tilewise::opencl
