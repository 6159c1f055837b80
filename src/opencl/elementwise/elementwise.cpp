#include "core/arithmetic.h"
#include "opencl/offers.h"

namespace tilewise::opencl {
namespace {

std::vector<Link> stages_of(const Request& request) {
  std::vector<Link> stages = request.fusion.chain;
  const auto* binary = std::get_if<Binary>(&request.op);
  stages.insert(stages.begin(), binary != nullptr
                                    ? Link{binary->function, false, binary->activation}
                                    : Link{.activation = std::get<Unary>(request.op)});
  return stages;
}

bool lies_in_quads(const Loops& loops) {
  if (loops.empty() || loops.back().size % 4 != 0 || loops.back().strides[0] != 1) return false;
  for (int tensor = 0; tensor < abi::max_tensors; ++tensor) {
    if (loops.back().strides[tensor] != 0 &&
        !has_quads({loops.begin(), loops.end() - 1}, loops.back(), tensor))
      return false;
  }
  return true;
}

void build_chain(Launches& launches, const Request& request) {
  const TensorInfo& output = request.output();
  std::vector<Slot> tensors{Slot::output()};
  StrideList strides{output.strides};
  size_t next_input = 0;
  const auto add_input = [&](bool exists) {
    const size_t index = exists ? next_input++ : 0;
    tensors.push_back(exists ? Slot::input(index) : Slot{});
    strides.push_back(exists ? broadcast_to(request.input(index), output.shape).strides
                             : Dims::filled(output.rank(), 0));
  };
  add_input(true);

  abi::ElementwiseParameters p{};
  std::vector<Link> stages = stages_of(request);
  p.stage_count = narrow(std::ssize(stages));
  stages.resize(abi::max_stages);
  for (int s = 0; s < abi::max_stages; ++s) {
    const auto& [function, input_comes_first, activation] = stages[s];
    p.stages[s] = {function ? static_cast<int>(*function) : abi::binary_none, input_comes_first,
                   argument(activation)};
    add_input(function.has_value());
  }
  const Loops loops = loops_over(output.shape, strides);
  p.elements = argument(loops);
  p.has_quads = lies_in_quads(loops);
  for (int i = 0; p.has_quads && i < abi::max_tensors; ++i)
    p.steps[i] = narrow(loops.back().strides[i]);
  launches.add_for_types({"elementwise"}, p, tensors, ceil_div(output.elements(), abi::per_item));
}

}  // namespace

Offers offers(const Gpu& gpu, const Unary& /*op*/, const Request& /*request*/) {
  return sole_offer(gpu, {"elementwise"}, build_chain);
}

Offers offers(const Gpu& gpu, const Binary& /*op*/, const Request& /*request*/) {
  return sole_offer(gpu, {"elementwise"}, build_chain);
}

}  // namespace tilewise::opencl
