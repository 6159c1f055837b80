// A time step is a product of the hidden state with each gate's weights, and one kernel for the
// gates. With a small batch, the product is bound by the weights' way from the cache.
#include "ops/recurrent.h"

#include <algorithm>

#include "cpu/gemm/panels.h"
#include "cpu/offers.h"

namespace tilewise::cpu {
namespace {

/// The sequences that one product takes.
constexpr int64_t most_rows = 48;

/// The rows of a [T,B,D,...] tensor.
template <typename T>
struct StateRows {
  T* at(int64_t time, int64_t row, int64_t direction) const {
    return data + time * (*strides)[0] + row * (*strides)[1] + direction * (*strides)[2];
  }

  T* data;
  const Dims* strides;
};

class RecurrentLayer {
 public:
  RecurrentLayer(const Machine& machine, const Request& request, WeightCache& cache)
      : machine_(&machine),
        op_(std::get<Recurrent>(request.op)),
        shape_(request.input(0), request.input(1), request.inputs.size(),
               request.inputs.back().info.type),
        gates_(gate_count(op_.cell)),
        gate_floats_(shape_.hidden * padded_columns(machine.kernels, shape_.hidden)),
        projected_strides_(request.input(0).strides),
        weight_strides_(request.input(1).strides),
        state_strides_(request.input(2).strides),
        output_strides_(request.output().strides) {
    divide_work();
    const int64_t floats = shape_.directions * gates_ * gate_floats_;
    if (const std::optional<Tensor>& weights = request.inputs[1].constant) {
      packed_ = cache.get(*weights, {}, fmt::format("recurrent {}", gates_), floats,
                          [&](float* target) { pack(weights->raw_data(), target); });
    }
    packed_now_ = workspace_.add<float>(packed_ ? 0 : floats);
    sums_ = workspace_.add<float>(task_rows_ * gates_ * task_units_, machine.threads());
    between_phases_ = workspace_.add<float>(
        phase_count(op_.cell) > 1 ? shape_.batch * shape_.directions * 2 * shape_.hidden : 0);
  }

  int64_t workspace_bytes() const { return workspace_.bytes(); }

  void operator()(const Call& call) const {
    int64_t steps = 0;
    for (int64_t row = 0; row < shape_.batch; ++row) {
      expect_sequence_length(length_of(call, row), shape_.time);
      steps = std::max(steps, length_of(call, row));
    }
    if (!packed_) pack(call.inputs[1], packed_now_.in(call.workspace));
    for_each_sequence([&](int64_t row, int64_t direction) { start(call, row, direction); });

    const int64_t tasks = shape_.directions * row_groups_ * unit_groups_;
    const int64_t turns = steps * phase_count(op_.cell);
    if (unit_groups_ == 1) {
      machine_->pool.parallel_for(tasks, [&](int64_t task, int worker) {
        for (int64_t turn = 0; turn < turns; ++turn) advance(call, task, turn, worker);
      });
    } else {
      for (int64_t turn = 0; turn < turns; ++turn) {
        machine_->pool.parallel_for(
            tasks, [&](int64_t task, int worker) { advance(call, task, turn, worker); });
      }
    }
    for_each_sequence([&](int64_t row, int64_t direction) { finish(call, row, direction); });
  }

 private:
  /// Directions and sequences need no barrier between the time steps. Hidden units do, but leave
  /// each core a share of the weights that may fit its cache.
  void divide_work() {
    const Kernels& kernels = machine_->kernels;
    const int64_t threads = ceil_div(machine_->threads(), shape_.directions);
    row_groups_ = std::max(ceil_div(shape_.batch, most_rows),
                           std::min(threads, ceil_div(shape_.batch, kernels.tile_rows)));
    task_rows_ = ceil_div(shape_.batch, row_groups_);
    row_groups_ = ceil_div(shape_.batch, task_rows_);

    constexpr int64_t products_per_barrier = 1 << 16;
    const int64_t products = gates_ * gate_floats_ * task_rows_;
    const int64_t spare_threads = machine_->pool.has_own_workers()
                                      ? machine_->threads() / (shape_.directions * row_groups_)
                                      : 1;
    const int64_t wanted =
        std::max<int64_t>(std::min(spare_threads, products / products_per_barrier), 1);
    task_units_ = round_up(ceil_div(shape_.hidden, wanted), kernels.panel_width);
    unit_groups_ = ceil_div(shape_.hidden, task_units_);
  }

  /// Each gate of each direction is a matrix of its own, so that it begins with a whole panel.
  void pack(const void* weights, float* target) const {
    const auto matrix = [&](int64_t index) {
      const int64_t offset =
          index / gates_ * weight_strides_[0] + index % gates_ * shape_.hidden * weight_strides_[1];
      return TapMatrix{.data = static_cast<const std::byte*>(weights) + 4 * offset,
                       .columns = shape_.hidden,
                       .depth = shape_.hidden,
                       .column_stride = weight_strides_[1],
                       .depth_stride = weight_strides_[2]};
    };
    pack_panels(*machine_, shape_.directions * gates_, matrix, target);
  }

  template <typename Visit>
  void for_each_sequence(const Visit& visit) const {
    for (int64_t row = 0; row < shape_.batch; ++row) {
      for (int64_t direction = 0; direction < shape_.directions; ++direction) visit(row, direction);
    }
  }

  int64_t length_of(const Call& call, int64_t row) const {
    return shape_.lengths ? call.input<int32_t>(*shape_.lengths)[row] : shape_.time;
  }

  int64_t time_of(const Call& call, int64_t step, int64_t row, int64_t direction) const {
    return op_.reverse != (direction == 1) ? length_of(call, row) - 1 - step : step;
  }

  StateRows<float> output(const Call& call) const { return {call.output(), &output_strides_}; }

  /// Until the end, the place of the final hidden state holds the initial one.
  float* hidden_before(const Call& call, int64_t step, int64_t row, int64_t direction) const {
    const int64_t time = step == 0 ? shape_.time : time_of(call, step - 1, row, direction);
    return output(call).at(time, row, direction);
  }

  /// As RecurrentGates::memory.
  float* memory_of(const Call& call, int64_t row, int64_t direction) const {
    if (is_lstm(op_.cell)) return output(call).at(shape_.time + 1, row, direction);
    if (phase_count(op_.cell) == 1) return nullptr;
    return between_phases_.in(call.workspace) +
           (row * shape_.directions + direction) * 2 * shape_.hidden;
  }

  void start(const Call& call, int64_t row, int64_t direction) const {
    const StateRows<const float> states{call.input(2), &state_strides_};
    for (int64_t state = 0; state < state_count(op_.cell); ++state) {
      const float* source = states.at(state, row, direction);
      float* target = output(call).at(shape_.time + state, row, direction);
      for (int64_t unit = 0; unit < shape_.hidden; ++unit)
        target[unit] = source[unit * state_strides_[3]];
    }
  }

  void finish(const Call& call, int64_t row, int64_t direction) const {
    const int64_t length = length_of(call, row);
    if (length > 0) {
      std::copy_n(hidden_before(call, length, row, direction), shape_.hidden,
                  output(call).at(shape_.time, row, direction));
    }
    for (int64_t time = length; time < shape_.time; ++time)
      std::fill_n(output(call).at(time, row, direction), shape_.hidden, 0.0F);
  }

  /// One phase of one time step, for the sequences and the units of a task.
  void advance(const Call& call, int64_t task, int64_t turn, int worker) const {
    const int64_t step = turn / phase_count(op_.cell);
    const int phase = static_cast<int>(turn % phase_count(op_.cell));
    const int64_t direction = task / unit_groups_ / row_groups_;
    const int64_t first_row = task / unit_groups_ % row_groups_ * task_rows_;
    const int64_t first_unit = task % unit_groups_ * task_units_;
    const int64_t units = std::min(task_units_, shape_.hidden - first_unit);

    std::array<int64_t, most_rows> rows;
    std::array<const float*, most_rows> factors;
    std::array<float*, most_rows> sums;
    int64_t count = 0;
    for (int64_t row = first_row; row < std::min(first_row + task_rows_, shape_.batch); ++row) {
      if (step >= length_of(call, row)) continue;
      rows[count] = row;
      factors[count] = phase == 0 ? hidden_before(call, step, row, direction)
                                  : memory_of(call, row, direction) + shape_.hidden;
      sums[count] = sums_.in(call.workspace, worker) + count * gates_ * task_units_;
      ++count;
    }
    if (count == 0) return;

    // Every other step goes through the gates backwards. If the weights are too many for the cache,
    // those that the last step ended with are still there.
    const float* weights = packed_ ? packed_.get() : packed_now_.in(call.workspace);
    const int64_t first_gate = phase == 0 ? 0 : gates_ - 1;
    const int64_t end_gate = phase + 1 < phase_count(op_.cell) ? gates_ - 1 : gates_;
    for (int64_t i = first_gate; i < end_gate; ++i) {
      const int64_t gate = step % 2 == 0 ? i : first_gate + end_gate - 1 - i;
      machine_->kernels.gemm(
          {.rows = count,
           .columns = units,
           .depth = shape_.hidden,
           .a = factors.data(),
           .b = weights + (direction * gates_ + gate) * gate_floats_ + first_unit * shape_.hidden,
           .b_rows = shape_.hidden,
           .c = sums.data(),
           .c_offset = gate * task_units_});
    }

    RecurrentGates cell = gates_for(call, direction, first_unit);
    cell.phase = phase;
    cell.units = units;
    const StateRows<const float> projected{call.input(0), &projected_strides_};
    for (int64_t i = 0; i < count; ++i) {
      const int64_t row = rows[i];
      const int64_t time = time_of(call, step, row, direction);
      float* memory = memory_of(call, row, direction);
      cell.sums = sums[i];
      cell.projected = projected.at(time, row, direction) + first_unit;
      cell.previous = hidden_before(call, step, row, direction) + first_unit;
      cell.memory = memory != nullptr ? memory + first_unit : nullptr;
      cell.next = output(call).at(time, row, direction) + first_unit;
      machine_->kernels.recurrent_gates(cell);
    }
  }

  /// With all that is the same for each sequence.
  RecurrentGates gates_for(const Call& call, int64_t direction, int64_t first_unit) const {
    RecurrentGates cell{.cell = op_.cell,
                        .hidden_size = shape_.hidden,
                        .gate_stride = task_units_,
                        .gate = activations_[0],
                        .candidate = activations_[1],
                        .output = activations_[2],
                        .clip = op_.clip.value_or(INFINITY)};
    if (shape_.extra) {
      const int64_t per_direction = (is_lstm(op_.cell) ? 3 : 1) * shape_.hidden;
      cell.extra = call.input(*shape_.extra) + direction * per_direction + first_unit;
    }
    return cell;
  }

  const Machine* machine_;
  Recurrent op_;
  RecurrentShape shape_;
  int64_t gates_;
  int64_t gate_floats_;  // of one gate's packed weights
  Dims projected_strides_;
  Dims weight_strides_;
  Dims state_strides_;
  Dims output_strides_;
  std::array<Activation, 3> activations_{activation_of(op_.gate), activation_of(op_.candidate),
                                         activation_of(op_.output)};
  // A task has one direction, one group of sequences and one group of hidden units.
  int64_t row_groups_ = 1;
  int64_t task_rows_ = 1;
  int64_t unit_groups_ = 1;
  int64_t task_units_ = 0;
  WeightCache::Packed packed_;
  WorkspaceLayout workspace_;
  Scratch<float> packed_now_;
  Scratch<float> sums_;
  Scratch<float> between_phases_;
};

}  // namespace

Offers typed_offers(const Machine& machine, const Recurrent& /*op*/, const Request& request) {
  if (request.output().type != DType::f32) return {};
  const Layout units = Layout::innermost(3);
  const Layout weights = request.inputs[1].constant ? Layout::packed() : Layout{};
  const auto configure = [&machine](const Request& placed, WeightCache& cache) {
    const RecurrentLayer layer(machine, placed, cache);
    return Routine{layer, layer.workspace_bytes()};
  };
  return {{"recurrent", {units, weights, {}, Layout::dense(), Layout::dense()}, units, configure}};
}

}  // namespace tilewise::cpu
