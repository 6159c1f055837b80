#include "cpu/gemm/split_product.h"

#include <algorithm>
#include <utility>

namespace tilewise::cpu {

void pack_split_panels(const Machine& machine, int64_t count,
                       FunctionRef<TapMatrix(int64_t)> matrix, float* target) {
  const TapMatrix first = matrix(0);
  const int64_t panels = ceil_div(first.columns, split_side);
  const int64_t panel_floats = split_packed_size(first) / panels;
  const int64_t gathered_floats = first.rows() * split_side;
  const int64_t tasks = std::min(count * panels, machine.threads());
  std::vector<float> gathered(gathered_floats * tasks);
  machine.pool.parallel_for(tasks, [&](int64_t task, int /*worker*/) {
    float* rows = gathered.data() + task * gathered_floats;
    for (int64_t index = task; index < count * panels; index += tasks) {
      const TapMatrix source = matrix(index / panels);
      const int64_t column = index % panels * split_side;
      pack_columns(machine.kernels, source, column, std::min(split_side, source.columns - column),
                   split_side, rows);
      machine.split_kernels()->pack(rows, source.runs(), source.run_depth(),
                                    target + index * panel_floats);
    }
  });
}

// The figures are fitted to Sapphire Rapids.
double split_cost(const Machine& machine, const GemmShape& shape) {
  if (shape.taps * shape.depth < split_side) return HUGE_VAL;
  const auto count = [](int64_t size, int64_t part) {
    return static_cast<double>(ceil_div(size, part));
  };
  const double chunks = count(shape.depth, split_side);
  const double steps = static_cast<double>(shape.taps) * chunks;
  const double passes = count(shape.depth, SplitProduct::pass_depth(shape));
  const double registers = count(shape.rows, 16) * count(shape.columns, 16);
  const double tiles = count(shape.rows, split_side) * count(shape.columns, split_side);
  const double products =
      steps * (48 * registers + 70 * tiles) + passes * (100 * registers + 150 * tiles);
  const double splitting = 20 * chunks * static_cast<double>(shape.inputs_of(shape.rows));
  const double weight_bytes = 4 * split_side * steps * 16 * count(shape.columns, 16);
  constexpr double margin = 1.1;  // a busy neighbour on the core slows the engine most
  return margin * static_cast<double>(shape.matrices) *
             (overlapped_cost(products, weight_bytes) + splitting + 500) +
         static_cast<double>(machine.split_kernels()->least_gain_cycles);
}

int64_t SplitProduct::pass_depth(const GemmShape& shape) {
  constexpr int64_t longest_pass = 1024;
  const int64_t copies = shape.shifts ? 1 : shape.taps;
  const int64_t most_chunks = std::max<int64_t>(longest_pass / split_side / copies, 1);
  return split_side * even_part(ceil_div(shape.depth, split_side), most_chunks);
}

SplitProduct::SplitProduct(const Machine& machine, const GemmShape& shape, int64_t most_rows,
                           bool revisits, WorkspaceLayout& workspace)
    : machine_(&machine),
      shape_(shape),
      pass_depth_(pass_depth(shape)),
      // An odd number of lines spreads the planes over the sets of the cache.
      plane_words_(((shape.inputs_of(most_rows) + split_side) | 1) * (cache_line / 4)) {
  const int64_t whole_depth = round_up(shape.depth, split_side);
  const bool fits = 4 * whole_depth * shape.inputs_of(most_rows) <= machine.processor.l2;
  kept_depth_ = revisits && fits ? whole_depth : pass_depth_;
  planes_ = workspace.add<uint32_t>(2 * kept_depth_ / split_side * plane_words_, machine.threads());
}

void SplitProduct::multiply(Gemm gemm, const Task& task) const {
  const SplitKernels& kernels = *machine_->split_kernels();
  SplitInputs inputs{.count = shape_.inputs_of(gemm.rows),
                     .upcoming = task.upcoming,
                     .shifts = shape_.shifts.value_or(TapShifts{.row_step = gemm.rows}),
                     .plane_words = plane_words_};
  const Activation activation = std::exchange(gemm.activation, {});
  const float* const following = gemm.next_b;
  gemm.taps = shape_.taps;
  gemm.b_rows = split_rows(shape_.taps, shape_.depth);
  for (gemm.a_offset = 0; gemm.a_offset < shape_.depth; gemm.a_offset += pass_depth_) {
    gemm.depth = std::min(pass_depth_, shape_.depth - gemm.a_offset);
    gemm.b_first_row = gemm.a_offset * shape_.taps;
    if (gemm.a_offset + pass_depth_ >= shape_.depth) {
      gemm.activation = activation;
      gemm.next_b = following;
    } else if (following != nullptr) {
      gemm.next_b = gemm.b + (gemm.b_first_row + pass_depth_ * shape_.taps) * split_side;
    }
    inputs.planes = planes_.in(task.workspace, task.worker) +
                    2 * (gemm.a_offset % kept_depth_ / split_side) * plane_words_;
    if (!task.is_revisit || kept_depth_ < shape_.depth) kernels.split_inputs(gemm, inputs);
    kernels.gemm(gemm, inputs);
    gemm.addend = gemm.c;
    gemm.bias = nullptr;
  }
  machine_->kernels.finish_rows(gemm);
}

}  // namespace tilewise::cpu
