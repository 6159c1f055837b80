// LayerNorm: a kernel for each contiguous row.
#include <cmath>

#include "cpu/offers.h"
#include "cpu/rows.h"

namespace tilewise::cpu {
namespace {

/// As Kernels::reduce_run for a sum, of which short runs are added up in double.
double sum_long_row(const Kernels& kernels, ReduceFunction function, std::span<const float> row,
                    float mean = 0) {
  constexpr int64_t run = 4096;
  double total = 0;
  for (int64_t first = 0; first < std::ssize(row); first += run) {
    total +=
        kernels.reduce_run(function, &row[first], std::min(run, std::ssize(row) - first), mean);
  }
  return total;
}

Map::Operand everywhere(const float& value) { return {.data = &value, .broadcast = true}; }

void normalize_long_row(const Kernels& kernels, const LayerNormRow& row) {
  const std::span<const float> input(row.input, row.count);
  const auto count = static_cast<double>(row.count);
  const float mean =
      row.rms ? 0 : static_cast<float>(sum_long_row(kernels, ReduceFunction::sum, input) / count);
  const double squares = sum_long_row(kernels, ReduceFunction::squared_deviation, input, mean);
  const auto deviation = static_cast<float>(std::sqrt(squares / count + row.epsilon));
  Map map{.rows = 1, .columns = row.count, .output = row.output};
  const auto apply = [&](MapFunction function, const float* x, Map::Operand operand) {
    map.function = function;
    map.operands[0] = {x};
    map.operands[1] = operand;
    kernels.map(map);
  };
  apply(MapFunction::subtract, row.input, everywhere(mean));
  apply(MapFunction::divide, row.output, everywhere(deviation));
  apply(MapFunction::multiply, row.output, {row.scale});
  if (row.shift != nullptr) apply(MapFunction::add, row.output, {row.shift});
}

Routine configure_layer_norm(const Machine& machine, const Request& request) {
  const auto op = std::get<LayerNorm>(request.op);
  const TensorInfo& y = request.output();
  const int axis = normalize_axis(op.axis, y.rank());
  const auto kernel = [&machine, op, length = product(y.shape, axis, y.rank())](
                          const Call& call, const Offsets& start) {
    const float* input = call.input(0) + start[1];
    float* output = call.output() + start[0];
    const float* shift = call.inputs.size() > 2 ? call.input(2) : nullptr;
    const LayerNormRow row{length, input, call.input(1), shift, op.epsilon, output, op.rms};
    if (length > longest_float_row) return normalize_long_row(machine.kernels, row);
    machine.kernels.layer_norm(row);
  };
  return for_each_row(machine, y.shape, axis, y.rank(), {y.strides, request.input(0).strides},
                      kernel);
}

}  // namespace

Offers offers(const Machine& machine, const LayerNorm& op, const Request& request) {
  const int last = request.output().rank() - 1;
  const bool one_axis = normalize_axis(op.axis, last + 1) == last;
  const Layout rows = one_axis ? Layout::innermost(last) : Layout::dense();
  return sole_offer(machine, "rows", {rows, Layout::dense(), Layout::dense()}, rows,
                    configure_layer_norm);
}

}  // namespace tilewise::cpu
