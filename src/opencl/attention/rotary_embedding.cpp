#include "opencl/attention/attention_parameters.h"
#include "opencl/offers.h"
#include "ops/attention.h"
#include "ops/movement.h"

namespace tilewise::opencl {
namespace {

void build_rotary_embedding(Launches& launches, const Request& request) {
  const auto& op = std::get<RotaryEmbedding>(request.op);
  const TensorInfo& x = request.input(0);
  const int last = x.rank() - 1;
  Dims shape = x.shape;
  shape[last] = request.input(1).shape.back();
  const StrideList strides{request.output().strides, x.strides,
                           broadcast_to(request.input(1), shape).strides,
                           broadcast_to(request.input(2), shape).strides};
  abi::RotaryParameters p{};
  p.columns = divisor(x.shape[last]);
  p.size = narrow(rotated_size(op, x));
  p.interleaved = op.interleaved;
  p.has_angle_per_element = shape[last] == p.size;
  shape[last] = 1;
  p.rows = argument(loops_over(shape, strides));
  for (size_t i = 0; i < strides.size(); ++i) p.column_strides[i] = narrow(strides[i][last]);
  launches.add_for_types({"rotary_embedding"}, p,
                         {Slot::output(), Slot::input(0), Slot::input(1), Slot::input(2)},
                         x.elements());
}

}  // namespace

Offers offers(const Gpu& gpu, const RotaryEmbedding& /*op*/, const Request& /*request*/) {
  return sole_offer(gpu, {"elementwise"}, build_rotary_embedding);
}

}  // namespace tilewise::opencl
