// Softmax. The vectors lie along the axis if that is contiguous and long, and otherwise across it.
#include <cmath>

#include "cpu/offers.h"
#include "cpu/reduce/vector_axis.h"
#include "cpu/rows.h"

namespace tilewise::cpu {
namespace {

/// The kernel's results are off by the error of its sum, so they are divided by their own.
void rescale_long_row(const Kernels& kernels, std::span<float> row, bool logarithm) {
  double total = 0;
  std::array<float, 4096> powers;
  for (size_t first = 0; first < row.size(); first += powers.size()) {
    const auto count = static_cast<int64_t>(std::min(powers.size(), row.size() - first));
    kernels.map({.rows = 1,
                 .columns = count,
                 .operands = {{&row[first]}},
                 .output = powers.data(),
                 .activation = {.function = logarithm ? Unary::Function::exp : Unary::Function{}}});
    total += kernels.reduce_run(ReduceFunction::sum, powers.data(), count, 0);
  }
  const auto error = static_cast<float>(logarithm ? std::log(total) : total);
  kernels.map({.function = logarithm ? MapFunction::subtract : MapFunction::divide,
               .rows = 1,
               .columns = std::ssize(row),
               .operands = {{row.data()}, {.data = &error, .broadcast = true}},
               .output = row.data()});
}

Routine configure_softmax_rows(const Machine& machine, const Request& request) {
  const auto op = std::get<Softmax>(request.op);
  const TensorInfo& output = request.output();
  const int axis = normalize_axis(op.axis, output.rank());
  const auto kernel = [&machine, op, length = output.shape[axis]](const Call& call,
                                                                  const Offsets& start) {
    float* row = call.output() + start[0];
    machine.kernels.softmax(call.input(0) + start[1], row, length, op.logarithm);
    if (length > longest_float_row)
      rescale_long_row(machine.kernels, {row, row + length}, op.logarithm);
  };
  return for_each_row(machine, output.shape, axis, axis + 1,
                      {output.strides, request.input(0).strides}, kernel);
}

Routine configure_softmax_columns(const Machine& machine, const Request& request) {
  const auto op = std::get<Softmax>(request.op);
  const TensorInfo& input = request.input(0);
  const TensorInfo& output = request.output();
  const int axis = normalize_axis(op.axis, output.rank());
  Dims others = output.shape;
  others[axis] = 1;
  LoopNest matrices(others, {output.strides, input.strides});
  const int64_t columns = matrices.take_contiguous(0).value_or(Loop{}).size;
  const SoftmaxColumns shape{.rows = output.shape[axis],
                             .input_stride = input.strides[axis],
                             .output_stride = output.strides[axis],
                             .logarithm = op.logarithm};
  // The three passes over a task's columns find them in the cache.
  const int64_t width =
      std::clamp<int64_t>(round_up(4096 / shape.rows, 64), 64, most_softmax_columns);
  const int64_t groups = ceil_div(columns, width);
  return {[=, &machine](const Call& call) {
    machine.pool.parallel_for(matrices.count() * groups, [&](int64_t task, int /*worker*/) {
      const Offsets start = matrices.offsets(task / groups);
      const int64_t first = task % groups * width;
      SoftmaxColumns job = shape;
      job.columns = std::min(width, columns - first);
      job.input = call.input(0) + start[1] + first;
      job.output = call.output() + start[0] + first;
      machine.kernels.softmax_columns(job);
    });
  }};
}

}  // namespace

Offers offers(const Machine& machine, const Softmax& op, const Request& request) {
  const TensorInfo& input = request.input(0);
  const int axis = normalize_axis(op.axis, input.rank());
  const Layout rows = Layout::innermost(axis);
  Offers offers = sole_offer(machine, "rows", {rows}, rows, configure_softmax_rows);
  // A column is summed term by term, and the error grows with its length.
  constexpr int64_t longest_column = 512;
  const std::optional<int> across = vector_axis_beside(input, axis);
  if (!across || input.shape[axis] > longest_column) return offers;
  const Layout columns = Layout::innermost(*across);
  offers.push_back(
      sole_offer(machine, "columns", {columns}, columns, configure_softmax_columns)[0]);
  const bool has_long_rows = rows.accepts(input) && input.shape[axis] >= machine.kernels.lanes;
  offers[1].cost =
      has_long_rows || input.shape[*across] < std::min(input.shape[axis], machine.kernels.lanes)
          ? 1
          : -1;
  return offers;
}

}  // namespace tilewise::cpu
