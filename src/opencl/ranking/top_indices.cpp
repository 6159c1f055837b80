// TopIndices: a reduction for a count of 1, as for ArgMax and ArgMin, and otherwise a sort.
#include "core/arithmetic.h"
#include "opencl/ranking/sort.h"
#include "opencl/reduce/runs.h"
#include "ops/ranking.h"

namespace tilewise::opencl {
namespace {

Sort sort_for_top_indices(const Request& request) {
  const auto& op = std::get<TopIndices>(request.op);
  const Ranking ranking = ranking_of(op);
  return {.input = request.input(0),
          .output = request.output(),
          .axis = normalize_axis(op.axis, request.input(0).rank()),
          .ranking = {ranking.largest, ranking.nan_first}};
}

void build_best_index(Launches& launches, const Request& request) {
  const Sort sort = sort_for_top_indices(request);
  const TensorInfo& input = sort.input;
  const Runs runs = runs_of(input.shape, sort.output.shape, {input.strides, sort.output.strides});
  const KernelSpec spec{"best_index"};
  const int64_t group_size = launches.group_size(spec);
  const abi::BestIndexParameters p{.starts = argument(runs.starts),
                                   .teams = teams_for(runs, group_size),
                                   .element = argument(input.type),
                                   .size = narrow(input.shape[sort.axis]),
                                   .stride = narrow(input.strides[sort.axis]),
                                   .ranking = sort.ranking};
  launches.add_groups(spec, p, {Slot::input(0), Slot::output()},
                      ceil_div(p.starts.count, group_size / p.teams.size), group_size);
}

void build_top_indices(Launches& launches, const Request& request) {
  add_sort(launches, sort_for_top_indices(request), Slot::input(0), Slot::output());
}

}  // namespace

Offers typed_offers(const Gpu& gpu, const TopIndices& op, const Request& request) {
  if (op.count == 1) return sole_offer(gpu, {"fold"}, build_best_index);
  if (!has_room_for(gpu, sort_for_top_indices(request))) return {};
  return sole_offer(gpu, {"sort"}, build_top_indices);
}

}  // namespace tilewise::opencl
