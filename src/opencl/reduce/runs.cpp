#include "opencl/reduce/runs.h"

#include "core/arithmetic.h"

namespace tilewise::opencl {
namespace {

int64_t innermost_step(const Loops& loops) {
  return loops.empty() ? INT64_MAX : std::abs(loops.back().strides[0]);
}

/// `loops` with one tensor's strides made those of a tensor that has no gaps.
Loops with_dense(Loops loops, int tensor) {
  int64_t stride = 1;
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    loop->strides[tensor] = stride;
    stride *= loop->size;
  }
  return loops;
}

}  // namespace

Runs runs_of(const Dims& shape, const Dims& run_shape, const StrideList& strides) {
  Dims within = shape;
  for (int axis = 0; axis < shape.size(); ++axis) within[axis] /= run_shape[axis];
  return {loops_over(run_shape, strides), loops_over(within, strides)};
}

abi::Teams teams_for(const Runs& runs, int64_t group_size) {
  const bool interleaved = innermost_step(runs.starts) < innermost_step(runs.within);
  const int64_t side_by_side =
      interleaved ? std::min<int64_t>(power_of_2_from(runs.starts.back().size), 32) : 1;
  const int64_t wanted = power_of_2_from(ceil_div(count_of(runs.within), abi::per_streaming_item));
  return {narrow(std::max<int64_t>(std::min(wanted, group_size / side_by_side), 1)), interleaved};
}

void add_reduction(Launches& launches, const Reduction& reduction) {
  const KernelSpec spec = launches.for_types({"reduce"}, {reduction.input});
  const int64_t group_size = launches.group_size(spec);
  const abi::Teams teams = teams_for(reduction.runs, group_size);
  const int64_t teams_in_group = group_size / teams.size;
  const int64_t runs = count_of(reduction.runs.starts);
  const int64_t length = count_of(reduction.runs.within);

  // A second pass pays once a work-item has more than `shortest` elements to wait for.
  constexpr int64_t shortest = 32;
  constexpr int64_t longest = 128;
  const int64_t to_fill = ceil_div(8 * launches.gpu().units.count * teams_in_group, runs);
  const int64_t per_member = ceil_div(length, teams.size);
  const int64_t splits =
      std::max(ceil_div(per_member, longest), std::min(to_fill, per_member / shortest));
  const bool is_last = splits == 1;

  const Slot output = is_last ? reduction.output : launches.scratch(splits * runs);
  const abi::ReduceParameters p{
      .starts = argument(is_last ? reduction.runs.starts : with_dense(reduction.runs.starts, 1)),
      .within = argument(reduction.runs.within),
      .teams = teams,
      .runs = divisor(runs),
      .splits = narrow(splits),
      .split_length = narrow(ceil_div(length, splits)),
      .function = reduction.function,
      .has_centre = static_cast<bool>(reduction.centres),
      .divisor = is_last ? reduction.divisor : 1,
      .output = argument(launches.type_of(output))};
  launches.add_groups(spec, p, {reduction.input, output, reduction.centres},
                      ceil_div(runs * splits, teams_in_group), group_size);
  if (is_last) return;
  const Runs partials{with_dense(reduction.runs.starts, 0), {{splits, {runs}}}};
  add_reduction(launches,
                {partials, reduction.function, reduction.divisor, output, reduction.output});
}

}  // namespace tilewise::opencl
