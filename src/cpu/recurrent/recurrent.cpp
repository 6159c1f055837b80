// A time step is a product of the hidden states with the recurrent weights, and then one kernel for
// the gates of each sequence.
#include "ops/recurrent.h"

#include <algorithm>
#include <cmath>

#include "core/prefetch.h"
#include "cpu/offers.h"
#include "cpu/recurrent/state_product.h"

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
  RecurrentLayer(const Machine& machine, const GemmKernel& kernel, const Request& request,
                 WeightCache& cache)
      : machine_(&machine),
        op_(std::get<Recurrent>(request.op)),
        shape_(request.input(0), request.input(1), request.inputs.size(),
               request.inputs.back().info.type),
        gates_(gate_count(op_.cell)),
        projected_strides_(request.input(0).strides),
        weight_strides_(request.input(1).strides),
        state_strides_(request.input(2).strides),
        output_strides_(request.output().strides) {
    divide_work(kernel);
    for (int phase = 0; phase < phase_count(op_.cell); ++phase) {
      const int64_t end = phase + 1 < phase_count(op_.cell) ? first_gate(phase + 1) : gates_;
      products_.emplace_back(
          machine, kernel,
          StateProduct::Outline{shape_.hidden, end - first_gate(phase), task_units_, task_rows_},
          workspace_);
      direction_floats_ += products_.back().packed_floats();
    }
    const int64_t floats = shape_.directions * direction_floats_;
    if (const std::optional<Tensor>& weights = request.inputs[1].constant) {
      packed_ = cache.get(*weights, {},
                          formatted("recurrent {} {}", products_.size(), products_[0].packing()),
                          floats, [&](float* target) { pack(weights->raw_data(), target); });
    }
    packed_now_ = workspace_.add<float>(packed_ ? 0 : floats);
    sums_ = workspace_.add<float>(task_rows_ * gates_ * shape_.hidden, machine.threads());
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
  void divide_work(const GemmKernel& kernel) {
    const int64_t threads = ceil_div(machine_->threads(), shape_.directions);
    row_groups_ = std::max(ceil_div(shape_.batch, most_rows),
                           std::min(threads, ceil_div(shape_.batch, kernel.tile_rows)));
    task_rows_ = ceil_div(shape_.batch, row_groups_);
    row_groups_ = ceil_div(shape_.batch, task_rows_);

    constexpr int64_t products_per_barrier = 1 << 16;
    const int64_t products = gates_ * shape_.hidden * shape_.hidden * task_rows_;
    const bool can_split =
        machine_->pool.has_own_workers() && shape_.hidden % kernel.panel_width == 0;
    const int64_t wanted = std::min(machine_->threads() / (shape_.directions * row_groups_),
                                    products / products_per_barrier);
    task_units_ = can_split && wanted > 1
                      ? round_up(ceil_div(shape_.hidden, wanted), kernel.panel_width)
                      : shape_.hidden;
    unit_groups_ = ceil_div(shape_.hidden, task_units_);
  }

  int64_t first_gate(int phase) const { return phase == 0 ? 0 : gates_ - 1; }
  int64_t matrix_offset(int64_t direction, int phase) const {
    return direction * direction_floats_ + phase * products_[0].packed_floats();
  }

  void pack(const void* weights, float* target) const {
    for (int64_t direction = 0; direction < shape_.directions; ++direction) {
      for (int phase = 0; phase < std::ssize(products_); ++phase) {
        const int64_t offset =
            direction * weight_strides_[0] + first_gate(phase) * shape_.hidden * weight_strides_[1];
        const TapMatrix matrix{.data = static_cast<const std::byte*>(weights) + 4 * offset,
                               .columns = products_[phase].columns(),
                               .depth = shape_.hidden,
                               .column_stride = weight_strides_[1],
                               .depth_stride = weight_strides_[2]};
        products_[phase].pack(matrix, target + matrix_offset(direction, phase));
      }
    }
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
      sums[count] =
          sums_.in(call.workspace, worker) + (count * gates_ + first_gate(phase)) * shape_.hidden;
      ++count;
    }
    if (count == 0) return;
    for (int64_t i = 0; i < count; ++i)
      prefetch_rows(call, step, rows[i], direction, first_unit, units);

    const float* weights = packed_ ? packed_.get() : packed_now_.in(call.workspace);
    products_[phase].run(weights + matrix_offset(direction, phase),
                         {count, factors.data(), sums.data()}, first_unit, step % 2 == 1,
                         {call.workspace, worker});

    RecurrentGates cell = gates_for(call, direction, first_unit);
    cell.phase = phase;
    cell.units = units;
    const StateRows<const float> projected{call.input(0), &projected_strides_};
    for (int64_t i = 0; i < count; ++i) {
      const int64_t row = rows[i];
      const int64_t time = time_of(call, step, row, direction);
      float* memory = memory_of(call, row, direction);
      cell.sums = sums[i] - first_gate(phase) * shape_.hidden + first_unit;
      cell.projected = projected.at(time, row, direction) + first_unit;
      cell.previous = hidden_before(call, step, row, direction) + first_unit;
      cell.memory = memory != nullptr ? memory + first_unit : nullptr;
      cell.next = output(call).at(time, row, direction) + first_unit;
      machine_->kernels.recurrent_gates(cell);
    }
  }

  /// What the gates will read and write comes from memory during the product.
  void prefetch_rows(const Call& call, int64_t step, int64_t row, int64_t direction,
                     int64_t first_unit, int64_t units) const {
    const int64_t time = time_of(call, step, row, direction);
    const StateRows<const float> projected{call.input(0), &projected_strides_};
    const float* given = projected.at(time, row, direction);
    const float* next = output(call).at(time, row, direction);
    for (int64_t unit = first_unit; unit < first_unit + units; unit += cache_line / 4) {
      for (int64_t gate = 0; gate < gates_; ++gate) prefetch(given[gate * shape_.hidden + unit]);
      prefetch(next[unit]);
    }
  }

  /// With all that is the same for each sequence.
  RecurrentGates gates_for(const Call& call, int64_t direction, int64_t first_unit) const {
    RecurrentGates cell{.cell = op_.cell,
                        .hidden_size = shape_.hidden,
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
  std::vector<StateProduct> products_;  // one for each phase
  int64_t direction_floats_ = 0;        // of their packed weights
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
  const Dims& recurrence = request.input(1).shape;
  Offers offers;
  for (const GemmKernel* kernel : unsplit_gemm_kernels(machine)) {
    if (is_staged(*kernel) && !request.has_trained_weights) continue;
    const auto configure = [&machine, kernel](const Request& placed, WeightCache& cache) {
      const RecurrentLayer layer(machine, *kernel, placed, cache);
      return Routine{layer, layer.workspace_bytes()};
    };
    const GemmShape step{.rows = std::min(request.input(0).shape[1], most_rows),
                         .columns = recurrence[1],
                         .depth = recurrence[2],
                         .kernel = kernel};
    offers.push_back({algorithm_name(*kernel, "recurrent"),
                      {units, weights, {}, Layout::dense(), Layout::dense()},
                      units,
                      configure,
                      cached_gemm_cost(machine, step)});
  }
  return offers;
}

}  // namespace tilewise::cpu
