// Pooling, reductions, softmax and the normalisations.
#include "ops/reduction.h"

#include <cmath>

#include "core/loop_nest.h"
#include "ops/window.h"
#include "reference/numbers.h"
#include "reference/operators.h"

namespace tilewise::reference {
namespace {

Binary::Function step_of(Reduce::Function function) {
  switch (function) {
    case Reduce::Function::min: return Binary::Function::min;
    case Reduce::Function::max: return Binary::Function::max;
    case Reduce::Function::product: return Binary::Function::multiply;
    default: return Binary::Function::add;
  }
}

/// The result of reducing nothing.
template <typename T>
T neutral(Binary::Function function, DType type) {
  if (function == Binary::Function::add) return 0;
  if (function == Binary::Function::multiply) return 1;
  const bool is_max = function == Binary::Function::max;
  if constexpr (std::is_floating_point_v<T>) return is_max ? -HUGE_VAL : HUGE_VAL;
  return is_max ? static_cast<T>(range_of(type).lowest) : static_cast<T>(range_of(type).highest);
}

/// Gives each run of `length` values a mean square of 1, and a mean of 0 if it centers them.
void standardize(std::vector<double>& values, int64_t length, double epsilon, bool centers = true) {
  for (size_t first = 0; first < values.size(); first += length) {
    const std::span<double> run(values.data() + first, length);
    double mean = 0;
    double variance = 0;
    for (const double value : run) mean += centers ? value : 0;
    mean /= static_cast<double>(length);
    for (const double value : run) variance += (value - mean) * (value - mean);
    variance /= static_cast<double>(length);
    for (double& value : run) value = (value - mean) / std::sqrt(variance + epsilon);
  }
}

/// Parameter p applies to the runs of `length` values p, p + parameters, and so on.
void scale_and_shift(std::vector<double>& values, int64_t length, Tensors inputs) {
  const std::vector<double> scale = read(inputs[1]);
  const std::vector<double> shift = read_or_zeros(inputs, 2, std::ssize(scale));
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t parameter = i / length % scale.size();
    values[i] = values[i] * scale[parameter] + shift[parameter];
  }
}

int64_t plane_size(const Tensor& tensor) {
  return product(tensor.shape(), 2, tensor.info().rank());
}

}  // namespace

void compute(const Pool2d& op, Tensors inputs, const Tensor& output) {
  const Window2d window = window_of(op, inputs[0].shape());
  const bool average = op.function == Pool2d::Function::average;
  const auto function = average ? Binary::Function::add : Binary::Function::max;
  const std::vector<double> x = read(inputs[0]);
  write_each(output, {}, [&](const Dims& out) {
    const int64_t plane = out[0] * output.shape()[1] + out[1];
    const Range rows = window.y.taps_inside(out[2]);
    const Range columns = window.x.taps_inside(out[3]);
    auto result = neutral<double>(function, output.type());
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      for (int64_t j = columns.begin; j < columns.end; ++j) {
        const int64_t row = plane * window.y.input + window.y.position(out[2], i);
        result = combine(function, result, x[row * window.x.input + window.x.position(out[3], j)]);
      }
    }
    const int64_t count =
        window.y.tap_count(out[2], op.count_pads) * window.x.tap_count(out[3], op.count_pads);
    return average ? result / static_cast<double>(count) : result;
  });
}

void compute(const Reduce& op, Tensors inputs, const Tensor& output) {
  const Binary::Function function = step_of(op.function);
  const Tensor& x = inputs[0];
  TensorInfo terms = x.info();  // of one result
  terms.shape = Dims::filled(terms.rank(), 1);
  for (const int64_t axis : op.axes) {
    const int reduced = normalize_axis(axis, terms.rank());
    terms.shape[reduced] = x.shape()[reduced];
  }
  const Tensor results = output.reshape(kept_shape(op, x.shape()));
  with_number_type(output.type(), [&]<typename T>(T) {
    write_each(results, {}, [&](const Dims& out) {
      const Tensor part = view_of(x, {terms, offset_of(out, x.strides())});
      T result = neutral<T>(function, output.type());
      for_each_index(terms.shape, [&](const Dims& index) {
        result = combine(function, result, number_at<T>(part, index));
      });
      if (op.function != Reduce::Function::mean) return result;
      return combine(Binary::Function::divide, result, static_cast<T>(terms.elements()));
    });
  });
}

void compute(const CumulativeSum& op, Tensors inputs, const Tensor& output) {
  const Tensor rows = with_axis_last(inputs[0], op.axis);
  const auto function = op.multiplies ? Binary::Function::multiply : Binary::Function::add;
  with_number_type(output.type(), [&]<typename T>(T) {
    T sum{};
    write_each(with_axis_last(output, op.axis), {}, [&](const Dims& index) {
      const T term = number_at<T>(rows, index);
      sum = index.back() == 0 ? term : combine(function, sum, term);
      return sum;
    });
  });
}

void compute(const Softmax& op, Tensors inputs, const Tensor& output) {
  const Tensor rows = with_axis_last(output, op.axis);
  const int64_t length = rows.shape().back();
  std::vector<double> values = read(with_axis_last(inputs[0], op.axis));
  for (size_t first = 0; first < values.size(); first += length) {
    const std::span<double> row(values.data() + first, length);
    const double largest = *std::max_element(row.begin(), row.end());
    double sum = 0;
    for (const double value : row) sum += std::exp(value - largest);
    for (double& value : row)
      value = op.logarithm ? value - largest - std::log(sum) : std::exp(value - largest) / sum;
  }
  write(values, rows);
}

void compute(const BatchNorm& op, Tensors inputs, const Tensor& output) {
  std::vector<double> values = read(inputs[0]);
  const std::vector<double> mean = read(inputs[3]);
  const std::vector<double> variance = read(inputs[4]);
  const int64_t plane = plane_size(output);
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t channel = i / plane % mean.size();
    values[i] = (values[i] - mean[channel]) / std::sqrt(variance[channel] + op.epsilon);
  }
  scale_and_shift(values, plane, inputs);
  write(values, output, op.activation);
}

void compute(const InstanceNorm& op, Tensors inputs, const Tensor& output) {
  std::vector<double> values = read(inputs[0]);
  standardize(values, plane_size(output), op.epsilon);
  scale_and_shift(values, plane_size(output), inputs);
  write(values, output, op.activation);
}

void compute(const LayerNorm& op, Tensors inputs, const Tensor& output) {
  std::vector<double> values = read(inputs[0]);
  standardize(values, inputs[1].info().elements(), op.epsilon, /*centers=*/!op.rms);
  scale_and_shift(values, 1, inputs);
  write(values, output);
}

}  // namespace tilewise::reference
