// "persistent" gives a work-group all the hidden units of its sequences, so it needs few launches,
// but reads all the weights on one compute unit. "stepwise" spreads them, and launches each step.
#include "ops/recurrent.h"

#include <bit>

#include "core/arithmetic.h"
#include "opencl/offers.h"
#include "opencl/recurrent/recurrent_parameters.h"

namespace tilewise::opencl {
namespace {

static_assert(abi::cell_coupled_lstm == static_cast<int>(Recurrent::Cell::coupled_lstm));

constexpr int64_t stepwise_lanes = 16;
constexpr int64_t bytes_per_partial_sum = 16;

RecurrentShape layer_of(const Request& request) {
  return {request.input(0), request.input(1), request.inputs.size(),
          request.inputs.back().info.type};
}

/// The sequences of a work-group, which share each weight that it loads.
int64_t rows_per_group(const Gpu& gpu, const RecurrentShape& layer) {
  constexpr int64_t several = 4;
  const bool has_room =
      gpu.limits.local_memory > several * abi::max_group_size * bytes_per_partial_sum;
  return layer.batch >= several && has_room ? several : 1;
}

void add_recurrent(Launches& launches, const Request& request, bool is_persistent) {
  const auto& op = std::get<Recurrent>(request.op);
  const RecurrentShape layer = layer_of(request);
  const int64_t rows = rows_per_group(launches.gpu(), layer);
  const KernelSpec spec{
      "recurrent",
      {{"CELL", std::to_string(static_cast<int>(op.cell))}, {"ROWS", std::to_string(rows)}}};
  const int64_t group_size = launches.group_size(spec);
  const auto all_units = static_cast<int64_t>(std::bit_ceil<uint64_t>(layer.hidden));
  const int64_t lanes =
      std::min({is_persistent ? group_size : stepwise_lanes, all_units, group_size});
  const int64_t unit_groups = is_persistent ? 1 : ceil_div(layer.hidden, lanes);
  // A launch that took seconds would meet the watchdog of a GPU that also drives a display.
  const int64_t turns_per_launch =
      is_persistent ? std::clamp<int64_t>((1 << 26) / request.input(1).elements(), 1, 1024) : 1;

  const abi::RecurrentParameters p{.launch = 0,
                                   .turns_per_launch = narrow(turns_per_launch),
                                   .time = narrow(layer.time),
                                   .batch = narrow(layer.batch),
                                   .directions = narrow(layer.directions),
                                   .hidden = narrow(layer.hidden),
                                   .lanes = narrow(lanes),
                                   .unit_groups = narrow(unit_groups),
                                   .reverse = op.reverse,
                                   .has_extra = layer.extra.has_value(),
                                   .has_lengths = layer.lengths.has_value(),
                                   .direction_stride = narrow(request.input(1).strides[0]),
                                   .depth_stride = narrow(request.input(1).strides[2]),
                                   .clip = op.clip.value_or(INFINITY),
                                   .gate = argument(op.gate),
                                   .candidate = argument(op.candidate),
                                   .output = argument(op.output)};
  const auto optional = [](std::optional<size_t> index) {
    return index ? Slot::input(*index) : Slot{};
  };
  const auto explain = [time = layer.time](int64_t length) {
    expect_sequence_length(length, time);
  };
  const int64_t between_phases = 2 * layer.batch * layer.directions * layer.hidden;
  launches.add_groups(spec, p,
                      {Slot::output(), Slot::input(0), Slot::input(1), Slot::input(2),
                       optional(layer.extra), optional(layer.lengths),
                       phase_count(op.cell) > 1 ? launches.scratch(between_phases) : Slot{},
                       layer.lengths ? launches.fault(explain) : Slot{}},
                      ceil_div(layer.batch, rows) * layer.directions * unit_groups, group_size);
  launches.repeat_last(ceil_div(layer.time * phase_count(op.cell), turns_per_launch));
}

}  // namespace

Offers typed_offers(const Gpu& gpu, const Recurrent& /*op*/, const Request& request) {
  const RecurrentShape layer = layer_of(request);
  if (request.output().type != DType::f32 || !gpu.can_index(request) ||
      2 * layer.batch * layer.directions * layer.hidden > gpu.scratch_floats() ||
      gpu.limits.local_memory <= abi::max_group_size * bytes_per_partial_sum) {
    return {};
  }
  // The cycles of one time step. A work-group takes in a few weights in each.
  constexpr double weights_per_cycle = 8;
  const auto weights = static_cast<double>(request.input(1).shape[1] * layer.hidden);
  const int64_t groups = ceil_div(layer.batch, rows_per_group(gpu, layer)) * layer.directions;
  const auto cycles_with = [&](int64_t unit_groups) {
    const auto waves = static_cast<double>(ceil_div(groups * unit_groups, gpu.compute_units));
    return waves * weights / static_cast<double>(unit_groups) / weights_per_cycle;
  };
  const auto offer = [&](const char* name, bool is_persistent, double cost) {
    const Layout dense = Layout::dense();
    const auto build = [is_persistent](Launches& launches, const Request& placed, WeightCache&) {
      add_recurrent(launches, placed, is_persistent);
    };
    return make_offer(gpu, {name, {dense, Layout::innermost(1), dense, dense, dense}, dense}, "",
                      cost, build);
  };
  return {offer("persistent", true, cycles_with(1)),
          offer("stepwise", false,
                Gpu::launch_cycles + cycles_with(ceil_div(layer.hidden, stepwise_lanes)))};
}

}  // namespace tilewise::opencl
