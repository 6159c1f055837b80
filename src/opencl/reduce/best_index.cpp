// TopIndices with a count of 1, as for ArgMax and ArgMin.
#include "core/arithmetic.h"
#include "opencl/reduce/runs.h"
#include "ops/ranking.h"

namespace tilewise::opencl {
namespace {

void build_best_index(Launches& launches, const Request& request) {
  const auto& op = std::get<TopIndices>(request.op);
  const TensorInfo& input = request.input(0);
  const TensorInfo& output = request.output();
  const int axis = normalize_axis(op.axis, input.rank());
  const Runs runs = runs_of(input.shape, output.shape, {input.strides, output.strides});
  const KernelSpec spec{"best_index"};
  const int64_t group_size = launches.group_size(spec);
  const abi::BestIndexParameters p{.starts = argument(runs.starts),
                                   .teams = teams_for(runs, group_size),
                                   .element = argument(input.type),
                                   .size = narrow(input.shape[axis]),
                                   .stride = narrow(input.strides[axis]),
                                   .largest = op.largest,
                                   .nan_first = ranking_of(op).nan_first};
  launches.add_groups(spec, p, {Slot::input(0), Slot::output()},
                      ceil_div(p.starts.count, group_size / p.teams.size), group_size);
}

}  // namespace

Offers typed_offers(const Gpu& gpu, const TopIndices& op, const Request& request) {
  if (op.count != 1 || !has_arithmetic(request.input(0).type)) return {};
  return sole_offer(gpu, {"fold"}, build_best_index);
}

}  // namespace tilewise::opencl
