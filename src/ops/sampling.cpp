#include "ops/sampling.h"

#include <cmath>

#include "core/element.h"
#include "ops/infer.h"
#include "ops/movement.h"

namespace tilewise {
namespace {

constexpr int64_t most_samples = 1024;

/// A position that is safe to turn into an integer.
template <typename T>
T bounded(T position) {
  constexpr T far = 0x1p40;
  return position > -far ? std::min(position, far) : -far;
}

template <typename T>
T position_of(const GridSample& op, T coordinate, int64_t size) {
  if (op.align_corners) return bounded((coordinate + 1) / 2 * static_cast<T>(size - 1));
  return bounded(((coordinate + 1) * static_cast<T>(size) - 1) / 2);
}

/// Keys's cubic with a slope of -0.75 at 1, at a distance t from 0 to 2.
double cubic(double t) {
  return t < 1 ? (t - 1) * (1.25 * t * t - t - 1) : -0.75 * (t - 1) * (t - 2) * (t - 2);
}

Pad::Mode continuation_of(const GridSample& op) {
  if (op.border == GridSample::Border::edge) return Pad::Mode::edge;
  return op.align_corners ? Pad::Mode::reflect : Pad::Mode::symmetric;
}

void expect_pixels(const Dims& input) {
  require(std::find(input.begin() + 2, input.end(), 0) == input.end(),
          "the input {} has no pixels to sample", input);
}

/// The output for the inputs x, boxes and images.
Dims shape_of_crops(Infos inputs, Size2d size) {
  expect_rank(inputs[0], 4, "input", "[N,C,H,W]");
  expect_rank(inputs[2], 1, "images", "[R]");
  expect_indices(inputs[2], "images");
  const int64_t boxes = inputs[2].shape[0];
  expect_shape(inputs, 1, {boxes, 4}, "boxes");
  require(size.height > 0 && size.width > 0, "the size must be positive, not {} x {}", size.height,
          size.width);
  if (boxes > 0) expect_pixels(inputs[0].shape);
  return {boxes, inputs[0].shape[1], size.height, size.width};
}

}  // namespace

Taps grid_taps(const GridSample& op, DType type, double coordinate, int64_t size) {
  // A grid that was made in float32 means the ties that float32 arithmetic gives.
  const double position = type == DType::f64
                              ? position_of(op, coordinate, size)
                              : position_of(op, static_cast<float>(coordinate), size);
  Taps taps;
  const auto add = [&](int64_t index, double weight) {
    if (index >= 0 && index < size) {
      taps.add(index, weight);
    } else if (op.border != GridSample::Border::zeros) {
      taps.add(pad_source(continuation_of(op), index, size), weight);
    }
  };
  // std::floor and std::nearbyint would be calls on the baseline of x86.
  const auto truncated = static_cast<int64_t>(position);
  const int64_t below = truncated - (position < static_cast<double>(truncated) ? 1 : 0);
  const double fraction = position - static_cast<double>(below);
  if (op.mode == Resize::Mode::nearest) {
    add(static_cast<int64_t>(position + 0x1.8p52 - 0x1.8p52), 1);  // The sum rounds ties to even.
  } else if (op.mode == Resize::Mode::linear) {
    add(below, 1 - fraction);
    add(below + 1, fraction);
  } else {
    for (int tap = -1; tap <= 2; ++tap) add(below + tap, cubic(std::abs(fraction - tap)));
  }
  return taps;
}

// This is float32 arithmetic in a fixed order, since a rounding here may choose another pixel.
Taps crop_taps(const CropAndResize& op, float first, float last, int64_t sample, int64_t count,
               int64_t size) {
  const auto edge = static_cast<float>(size - 1);
  const float start = first * edge;
  const float end = last * edge;
  const float steps = count > 1 ? static_cast<float>(sample) : 0.5F;
  const float step = (end - start) / static_cast<float>(std::max<int64_t>(count - 1, 1));
  // No rounding may carry a sample off the end of its box, which may be the edge of the image.
  const float unbounded = count > 1 && sample == count - 1 ? end : start + steps * step;
  const float place = std::clamp(unbounded, std::min(start, end), std::max(start, end));
  Taps taps;
  if (!std::isfinite(step) || place < 0 || place > edge) return taps;
  const int64_t below = std::min(static_cast<int64_t>(place), size - 1);
  float fraction = below == size - 1 ? 0 : place - static_cast<float>(below);
  if (op.mode == Resize::Mode::nearest) fraction = fraction < 0.5F ? 0 : 1;
  if (fraction < 1) taps.add(below, 1 - fraction);
  if (fraction > 0) taps.add(below + 1, fraction);
  return taps;
}

BoxSide::BoxSide(const RoiAlign& op, double first, double last, int64_t cells, int64_t size)
    : size_(size) {
  // In float32, since the number of samples jumps where a cell is a whole number of pixels.
  const float shift = op.half_pixel ? 0.5F : 0;
  const float start = bounded(static_cast<float>(first) * op.scale - shift);
  const float length = bounded(static_cast<float>(last) * op.scale - shift) - start;
  const float cell = (op.half_pixel ? length : std::max(length, 1.0F)) / static_cast<float>(cells);
  start_ = start;
  cell_ = cell;
  samples_ = op.samples > 0 ? op.samples : static_cast<int64_t>(std::max(std::ceil(cell), 0.0F));
}

double BoxSide::position(int64_t cell, int64_t sample) const {
  return start_ + static_cast<double>(cell) * cell_ +
         (static_cast<double>(sample) + 0.5) * cell_ / static_cast<double>(samples_);
}

Range BoxSide::samples_near(int64_t cell) const {
  if (samples_ <= most_samples) return {0, samples_};
  // So many come only from a cell of as many pixels, and so lie about a pixel apart.
  const auto sample_at = [&](int64_t place) {
    const double steps =
        (static_cast<double>(place) - position(cell, 0)) / cell_ * static_cast<double>(samples_);
    return std::clamp<int64_t>(static_cast<int64_t>(steps), 0, samples_);
  };
  return {sample_at(-4), sample_at(size_ + 4)};
}

Taps BoxSide::taps(int64_t cell, int64_t sample) const {
  Taps taps;
  const double place = position(cell, sample);
  if (place < -1 || place > static_cast<double>(size_)) return taps;
  const double inside = std::clamp(place, 0.0, static_cast<double>(size_ - 1));
  const auto below = static_cast<int64_t>(inside);
  const double fraction = inside - static_cast<double>(below);
  taps.add(below, 1 - fraction);
  taps.add(std::min(below + 1, size_ - 1), fraction);
  return taps;
}

TensorInfo output_of(const GridSample& op, Infos inputs) {
  expect_count(inputs, 2, 2);
  expect_one_plain_type(inputs.first(1));
  const Dims& input = inputs[0].shape;
  const Dims& grid = inputs[1].shape;
  const int axes = input.size() - 2;
  require(axes >= 1 && axes <= 3, "the input must be [N,C] and 1 to 3 more axes, not {}", input);
  require(is_float(inputs[1].type), "the grid must be floating-point, not {}", inputs[1].type);
  require(grid.size() == input.size() && grid[0] == input[0] && grid.back() == axes,
          "the grid for the input {} must be [{},...,{}] with {} axes, not {}", input, input[0],
          axes, input.size(), grid);
  require(op.mode == Resize::Mode::nearest || inputs[0].type != DType::boolean,
          "only the nearest mode takes bool");
  TensorInfo output{inputs[0].type, input};
  for (int axis = 0; axis < axes; ++axis) output.shape[2 + axis] = grid[1 + axis];
  if (output.elements() > 0) expect_pixels(input);
  return output;
}

TensorInfo output_of(const RoiAlign& op, Infos inputs) {
  expect_count(inputs, 3, 3);
  expect_floats(inputs.first(2));
  require(op.samples >= 0 && op.samples <= most_samples, "the samples must be from 0 to {}, not {}",
          most_samples, op.samples);
  require(std::isfinite(op.scale), "the scale must be finite, not {}", op.scale);
  return {inputs[0].type, shape_of_crops(inputs, op.size)};
}

TensorInfo output_of(const CropAndResize& op, Infos inputs) {
  expect_count(inputs, 3, 3);
  expect_one_plain_type(inputs.first(1));
  require(inputs[0].type != DType::boolean, "it takes numbers, not bool");
  require(inputs[1].type == DType::f32, "the boxes must be float32, not {}", inputs[1].type);
  require(op.mode != Resize::Mode::cubic, "the mode must be nearest or linear");
  return {DType::f32, shape_of_crops(inputs, op.size)};
}

}  // namespace tilewise
