// GridSample, RoiAlign and CropAndResize.
#include "ops/sampling.h"

#include "core/loop_nest.h"
#include "ops/indexing.h"
#include "reference/numbers.h"
#include "reference/operators.h"

namespace tilewise::reference {
namespace {

/// `function` over the products of each weight and its element, where `axes` are the last of
/// `index`. It is 0 if there are none.
double fold_taps(Binary::Function function, const Tensor& input, std::span<const Taps> axes,
                 Dims index) {
  if (axes.empty()) return number_at(input, index);
  std::optional<double> result;
  for (const Taps::Tap& tap : axes[0]) {
    index[index.size() - static_cast<int>(axes.size())] = tap.index;
    const double term = tap.weight * fold_taps(function, input, axes.subspan(1), index);
    result = result ? combine(function, *result, term) : term;
  }
  return result.value_or(0);
}

/// Copies the element, since a double cannot hold every integer.
void take_nearest(const Tensor& input, std::span<const Taps> axes, Dims index, std::byte* target) {
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    if (axes[axis].count == 0) return store_as(input.type(), target, 0.0);
    index[2 + axis] = axes[axis].begin()->index;
  }
  std::memcpy(target, address_of(input, index), size_of(input.type()));
}

}  // namespace

void compute(const GridSample& op, Tensors inputs, const Tensor& output) {
  const int axes = output.info().rank() - 2;
  const std::vector<double> grid = read(inputs[1]);
  const double* point = grid.data();
  std::vector<Taps> taps(axes);
  Dims points = output.shape();
  points[1] = 1;
  for_each_index(points, [&](Dims index) {
    for (int axis = axes - 1; axis >= 0; --axis) {
      taps[axis] = grid_taps(op, inputs[1].type(), *point++, inputs[0].shape()[2 + axis]);
    }
    for (; index[1] < output.shape()[1]; ++index[1]) {
      std::byte* target = address_of(output, index);
      if (op.mode == Resize::Mode::nearest) {
        take_nearest(inputs[0], taps, index, target);
      } else {
        store_as(output.type(), target, fold_taps(Binary::Function::add, inputs[0], taps, index));
      }
    }
  });
}

void compute(const RoiAlign& op, Tensors inputs, const Tensor& output) {
  const bool average = op.function == Pool2d::Function::average;
  // ONNX's max is of the weighted neighbours of the samples, and not of the samples themselves.
  const auto function = average ? Binary::Function::add : Binary::Function::max;
  const Dims& shape = inputs[0].shape();
  const std::vector<double> boxes = read(inputs[1]);
  const std::vector<int64_t> images = read<int64_t>(inputs[2]);
  for_each_index(output.shape(), [&](const Dims& out) {
    const Dims plane{checked_index(images[out[0]], shape[0]), out[1], 0, 0};
    const double* box = &boxes[4 * out[0]];
    const BoxSide y(op, box[1], box[3], op.size.height, shape[2]);
    const BoxSide x(op, box[0], box[2], op.size.width, shape[3]);
    const Range rows = y.samples_near(out[2]);
    const Range columns = x.samples_near(out[3]);
    std::optional<double> result;
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      for (int64_t j = columns.begin; j < columns.end; ++j) {
        const std::array taps{y.taps(out[2], i), x.taps(out[3], j)};
        const double sample = fold_taps(function, inputs[0], taps, plane);
        result = result ? combine(function, *result, sample) : sample;
      }
    }
    if (result && average) {
      *result /= static_cast<double>(y.samples()) * static_cast<double>(x.samples());
    }
    store_as(output.type(), address_of(output, out), result.value_or(0));
  });
}

void compute(const CropAndResize& op, Tensors inputs, const Tensor& output) {
  const Dims& shape = inputs[0].shape();
  const std::vector<float> boxes = inputs[1].to_vector<float>();
  const std::vector<int64_t> images = read<int64_t>(inputs[2]);
  write_each(output, {}, [&](const Dims& out) -> double {
    const Dims plane{checked_index(images[out[0]], shape[0]), out[1], 0, 0};
    const float* box = &boxes[4 * out[0]];
    const std::array taps{crop_taps(op, box[0], box[2], out[2], op.size.height, shape[2]),
                          crop_taps(op, box[1], box[3], out[3], op.size.width, shape[3])};
    if (taps[0].count == 0 || taps[1].count == 0) return op.outside_value;
    return fold_taps(Binary::Function::add, inputs[0], taps, plane);
  });
}

}  // namespace tilewise::reference
