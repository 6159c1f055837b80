// Softmax and LayerNorm, in each of which one team takes a whole run.
#include <bit>

#include "core/arithmetic.h"
#include "opencl/reduce/runs.h"

namespace tilewise::opencl {
namespace {

void add_runs(Launches& launches, const std::string& kernel, const Runs& runs, abi::RunParameters p,
              std::vector<Slot> tensors) {
  KernelSpec spec = launches.for_types({kernel}, tensors);
  const Limits& limits = launches.gpu().limits;
  if (limits.tensor_cores != 0 && limits.work_group >= 32)
    spec.constants.emplace_back("HAS_WARPS", "");
  const int64_t group_size = launches.group_size(spec);
  p.starts = argument(runs.starts);
  p.within = argument(runs.within);
  p.teams = teams_for(runs, group_size);
  const auto holders = static_cast<int64_t>(
      std::bit_ceil(static_cast<uint64_t>(ceil_div(p.within.count, 4 * abi::held_quads))));
  p.has_quads = p.has_quads && holders <= group_size;
  if (p.has_quads) p.teams = {narrow(holders), false};
  launches.add_groups(spec, p, std::move(tensors),
                      ceil_div(p.starts.count, group_size / p.teams.size), group_size);
}

void build_softmax(Launches& launches, const Request& request) {
  const auto& op = std::get<Softmax>(request.op);
  const TensorInfo& input = request.input(0);
  Dims starts = input.shape;
  starts[normalize_axis(op.axis, input.rank())] = 1;
  const Runs runs = runs_of(input.shape, starts, {input.strides, request.output().strides});
  abi::RunParameters p{};
  p.is_logarithm = op.logarithm;
  add_runs(launches, "softmax", runs, p, {Slot::input(0), Slot::output()});
}

void build_layer_norm(Launches& launches, const Request& request) {
  const auto& op = std::get<LayerNorm>(request.op);
  const TensorInfo& input = request.input(0);
  Dims starts = input.shape;
  std::fill(starts.begin() + normalize_axis(op.axis, input.rank()), starts.end(), 1);
  StrideList strides{input.strides, request.output().strides};
  for (size_t i = 1; i < request.inputs.size(); ++i) {
    strides.push_back(broadcast_to(request.input(i), input.shape).strides);
  }
  abi::RunParameters p{};
  p.epsilon = op.epsilon;
  p.is_rms = op.rms;
  p.has_shift = request.inputs.size() > 2;
  const Runs runs = runs_of(input.shape, starts, strides);
  p.has_quads = runs.within.size() == 1;
  for (int tensor = 0; p.has_quads && tensor < std::ssize(strides); ++tensor) {
    p.has_quads = has_quads(runs.starts, runs.within[0], tensor);
  }
  add_runs(launches, "layer_norm", runs, p,
           {Slot::input(0), Slot::output(), Slot::input(1), p.has_shift ? Slot::input(2) : Slot{}});
}

}  // namespace

Offers offers(const Gpu& gpu, const Softmax& /*op*/, const Request& /*request*/) {
  return sole_offer(gpu, {"rows"}, build_softmax);
}

Offers offers(const Gpu& gpu, const LayerNorm& /*op*/, const Request& /*request*/) {
  return sole_offer(gpu, {"rows"}, build_layer_norm);
}

}  // namespace tilewise::opencl
