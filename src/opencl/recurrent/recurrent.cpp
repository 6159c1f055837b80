// "persistent" gives a work-group all the hidden units of its sequences, so it needs few launches,
// but reads all the weights on one compute unit. "stepwise" spreads them, and launches each step.
#include "ops/recurrent.h"

#include <bit>
#include <cmath>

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

/// How a layer is divided among work-groups.
struct Division {
  bool is_persistent;
  int64_t rows;  ///< the sequences of a work-group, which share each weight that it loads
};

/// 0 if the device has room for none.
int64_t most_rows(const Gpu& gpu) {
  int64_t rows = std::min<int64_t>(8, std::bit_floor<uint64_t>(gpu.limits.work_group));
  while (rows > 0 && rows * abi::max_group_size * bytes_per_partial_sum >= gpu.limits.local_memory)
    rows /= 2;
  return rows;
}

/// The cycles of one time step, fitted to an H200.
double cost_of(const Gpu& gpu, const Request& request, const Division& division) {
  const RecurrentShape layer = layer_of(request);
  const int64_t unit_groups = division.is_persistent ? 1 : ceil_div(layer.hidden, stepwise_lanes);
  const int64_t groups = ceil_div(layer.batch, division.rows) * layer.directions * unit_groups;
  const double weights = static_cast<double>(request.input(1).shape[1] * layer.hidden) /
                         static_cast<double>(unit_groups);
  const double cycles_per_weight = 0.11 + 0.025 * static_cast<double>(division.rows);
  const auto waves = static_cast<double>(ceil_div(groups, gpu.units.count));
  const double gate_cycles = 1500 + 100 * static_cast<double>(division.rows);
  const double work = waves * (gate_cycles + weights * cycles_per_weight);
  // The host launches one time step while the device computes another.
  constexpr double host_cycles = 2 * Gpu::launch_cycles;
  return division.is_persistent ? work : std::max(host_cycles, Gpu::launch_cycles + work);
}

void add_recurrent(Launches& launches, const Request& request, const Division& division) {
  const auto& op = std::get<Recurrent>(request.op);
  const RecurrentShape layer = layer_of(request);
  const auto [is_persistent, rows] = division;
  KernelSpec spec{
      "recurrent",
      {{"CELL", std::to_string(static_cast<int>(op.cell))}, {"ROWS", std::to_string(rows)}}};
  const Recurrent usual;
  if (op.gate == usual.gate && op.candidate == usual.candidate && op.output == usual.output)
    spec.constants.emplace_back("HAS_USUAL_ACTIVATIONS", "");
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
      most_rows(gpu) == 0) {
    return {};
  }
  Offers offers;
  const auto offer = [&](const Division& division) {
    const Layout dense = Layout::dense();
    const auto build = [division](Launches& launches, const Request& placed, WeightCache&) {
      add_recurrent(launches, placed, division);
    };
    offers.push_back(make_offer(gpu,
                                {division.is_persistent ? "persistent" : "stepwise",
                                 {dense, Layout::innermost(1), dense, dense, dense},
                                 dense},
                                std::to_string(division.rows), cost_of(gpu, request, division),
                                build));
  };
  for (const bool is_persistent : {true, false}) {
    offer({is_persistent, 1});
    if (layer.batch > 1 && most_rows(gpu) > 1) offer({is_persistent, most_rows(gpu)});
  }
  return offers;
}

}  // namespace tilewise::opencl
