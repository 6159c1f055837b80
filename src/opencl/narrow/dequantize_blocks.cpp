#include "core/strides.h"
#include "opencl/narrow/narrow_parameters.h"
#include "opencl/offers.h"

namespace tilewise::opencl {
namespace {

void build_dequantize_blocks(Launches& launches, const Request& request) {
  const auto& op = std::get<DequantizeBlocks>(request.op);
  const TensorInfo& output = request.output();
  StrideList strides{output.strides};
  for (const Operand& input : request.inputs) {
    strides.push_back(input.info.rank() > 0 ? input.info.strides : Dims::filled(output.rank(), 0));
  }
  const int blocked = normalize_axis(op.axis, output.rank());
  Dims others = output.shape;
  const auto take_axis = [&](int axis) {
    const int64_t size = std::exchange(others[axis], 1);
    abi::BlockedAxis taken{
        divisor(size), divisor(axis == blocked ? std::min(op.block_size, size) : 1), {}};
    for (size_t i = 0; i < strides.size(); ++i) taken.strides[i] = narrow(strides[i][axis]);
    return taken;
  };
  const abi::DequantizeBlocksParameters p{
      .last = take_axis(output.rank() - 1),
      .blocked = take_axis(blocked),
      .others = argument(loops_over(others, strides)),
      .bits = op.bits,
      .has_packed_zero_points = op.bits == 4 && request.input(2).rank() > 0,
      .codes = argument(request.input(0).type),
      .scales = argument(request.input(1).type),
      .zero_points = argument(request.input(2).type)};
  launches.add({"dequantize_blocks"}, p,
               {Slot::output(), Slot::input(0), Slot::input(1), Slot::input(2)}, output.elements());
}

}  // namespace

Offers typed_offers(const Gpu& gpu, const DequantizeBlocks& /*op*/, const Request& /*request*/) {
  return sole_offer(gpu, {"elementwise"}, build_dequantize_blocks);
}

}  // namespace tilewise::opencl
