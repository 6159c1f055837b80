// The elementwise operators that are not arithmetic from floats to floats. One program serves them
// all.
#include <cmath>

#include "core/element.h"
#include "opencl/offers.h"
#include "ops/movement.h"

namespace tilewise::opencl {
namespace {

/// What the kernel makes of the inputs, with the two bounds of a clip as further operands.
void add_typed(Launches& launches, const Request& request, int function,
               const std::vector<Slot>& bounds = {}) {
  const TensorInfo& output = request.output();
  std::vector<Slot> tensors{Slot::output()};
  StrideList strides{output.strides};
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    tensors.push_back(Slot::input(i));
    strides.push_back(broadcast_to(request.input(i), output.shape).strides);
  }
  tensors.insert(tensors.end(), bounds.begin(), bounds.end());
  tensors.resize(4, Slot::input(0));
  const abi::TypedParameters p{.elements = argument(loops_over(output.shape, strides)),
                               .function = function,
                               .input = argument(request.input(0).type),
                               .output = argument(output.type)};
  launches.add({"typed"}, p, std::move(tensors), output.elements());
}

void build_unary(Launches& launches, const Request& request) {
  Unary op = std::get<Unary>(request.op);
  using enum Unary::Function;
  if (op.function == negate) return add_typed(launches, request, abi::typed_negate);
  if (op.function == abs) return add_typed(launches, request, abi::typed_abs);
  if (op.function != clip) op = Clip(op.function == relu ? 0 : -HUGE_VAL, HUGE_VAL);
  const auto bound = [&](double value) {
    ElementBytes element{};
    store_as(request.output().type, element.data(), value);
    return launches.table(element);
  };
  add_typed(launches, request, abi::typed_clip, {bound(op.alpha), bound(op.beta)});
}

void build_binary(Launches& launches, const Request& request) {
  add_typed(launches, request, static_cast<int>(std::get<Binary>(request.op).function));
}

void build_where(Launches& launches, const Request& request) {
  add_typed(launches, request, abi::typed_where);
}

void build_cast(Launches& launches, const Request& request) {
  add_typed(launches, request, abi::typed_cast);
}

Offers offers_if(bool applies, const Gpu& gpu, SimpleBuild build) {
  return applies ? sole_offer(gpu, {"typed"}, build) : Offers{};
}

}  // namespace

Offers typed_offers(const Gpu& gpu, const Unary& /*op*/, const Request& request) {
  const DType type = request.output().type;
  return offers_if(is_integer(type) && has_arithmetic(type), gpu, build_unary);
}

Offers typed_offers(const Gpu& gpu, const Binary& op, const Request& request) {
  return offers_if(has_arithmetic(request.input(0).type) && !is_float(request.output().type) &&
                       op.activation.function == Unary::Function::identity,
                   gpu, build_binary);
}

Offers typed_offers(const Gpu& gpu, const Where& /*op*/, const Request& /*request*/) {
  return offers_if(true, gpu, build_where);
}

Offers typed_offers(const Gpu& gpu, const Cast& op, const Request& request) {
  return offers_if(has_arithmetic(request.input(0).type) && has_arithmetic(op.type), gpu,
                   build_cast);
}

}  // namespace tilewise::opencl
