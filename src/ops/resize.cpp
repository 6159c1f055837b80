#include "ops/resize.h"

#include <cmath>
#include <numeric>

#include "core/element.h"
#include "core/fail.h"
#include "core/memory_limit.h"
#include "ops/fraction.h"
#include "ops/infer.h"
#include "ops/movement.h"

namespace tilewise {
namespace {

/// For one axis. With the other columns of its table, that is about a gigabyte at most.
constexpr double most_weights = 1 << 26;
/// Up to here a double counts exactly.
constexpr double longest_axis = 0x1p53;

/// What the operator's lists say of one axis.
struct Stretch {
  int axis = 0;
  int64_t input = 0;
  int64_t output = 0;
  Fraction scale{};
  Resize::Region region{};

  bool changes() const {
    return output != input || scale.numerator != scale.denominator || region.start != 0 ||
           region.end != 1;
  }
};

int64_t scaled_size(int64_t input, float scale) {
  const double exact = static_cast<double>(input) * scale;
  require(exact < longest_axis, "the size {} x {} is too large", input, scale);
  // 0.7F is a little under 0.7, yet 10 elements must become 7, as they do in float arithmetic.
  const double above = std::ceil(exact);
  return static_cast<int64_t>(static_cast<float>(exact) == above ? above : exact);
}

Stretch stretch_of(const Resize& op, const Dims& shape, int axis) {
  const int from_end = shape.size() - axis;
  Stretch stretch{.axis = axis, .input = shape[axis], .output = shape[axis]};
  const bool has_size = from_end <= op.size.size();
  if (has_size) {
    stretch.output = op.size.end()[-from_end];
    require(stretch.output >= 0, "the size {} has a negative number", op.size);
    stretch.scale = {static_cast<double>(stretch.output), static_cast<double>(stretch.input)};
  }
  if (from_end <= std::ssize(op.scale)) {
    const float scale = op.scale.end()[-from_end];
    require(scale > 0 && std::isfinite(scale), "a scale must be positive and finite, not {}",
            scale);
    stretch.scale = simplest_fraction(scale);
    if (!has_size) stretch.output = scaled_size(stretch.input, scale);
  }
  if (from_end <= std::ssize(op.regions)) {
    stretch.region = op.regions.end()[-from_end];
    const auto [start, end] = stretch.region;
    require(std::abs(start) < longest_axis && std::abs(end) < longest_axis,
            "the region ({}, {}) is out of range", start, end);
  }
  return stretch;
}

double position_of(Resize::Coordinates coordinates, const Stretch& stretch, int64_t index) {
  const auto i = static_cast<double>(index);
  const auto n = static_cast<double>(stretch.input);
  const auto m = static_cast<double>(stretch.output);
  const auto [p, q] = stretch.scale;
  const auto [start, end] = stretch.region;
  using enum Resize::Coordinates;
  switch (coordinates) {
    case half_pixel: return ((2 * i + 1) * q - p) / (2 * p);
    case half_pixel_symmetric: return ((2 * i + 1 - m) * q + (n - 1) * p) / (2 * p);
    case pytorch_half_pixel: return m == 1 ? 0 : position_of(half_pixel, stretch, index);
    case tf_half_pixel: return (2 * i + 1) * q / (2 * p);
    case asymmetric: return i * q / p;
    case align_corners: return m == 1 ? 0 : i * (n - 1) / (m - 1);
    case crop:
      if (m == 1) return (start + end) * (n - 1) / 2;
      return (start * (m - 1 - i) + end * i) * (n - 1) / (m - 1);
  }
  return 0;
}

double rounded(Resize::Rounding rounding, double position) {
  using enum Resize::Rounding;
  switch (rounding) {
    case half_down: return std::ceil(position - 0.5);
    case half_up: return std::floor(position + 0.5);
    case down: return std::floor(position);
    case up: return std::ceil(position);
  }
  return 0;
}

/// How many inputs one unit of the filter spans.
double widening_of(const Resize& op, const Stretch& stretch) {
  return op.antialias ? std::max(1.0, stretch.scale.denominator / stretch.scale.numerator) : 1;
}

/// How many positions the filter may reach, inside the input or not.
double reach_of(const Resize& op, const Stretch& stretch) {
  if (op.mode == Resize::Mode::nearest) return 1;
  return std::ceil((op.mode == Resize::Mode::linear ? 2 : 4) * widening_of(op, stretch));
}

/// The triangle, or Keys's cubic, at a distance t that is not negative.
double filter(const Resize& op, double t) {
  // Both are 0 at 1 and 2. Rounding must not leave a tiny weight there, to let a NaN in.
  constexpr double slack = 1e-9;
  if (std::abs(t - 1) < slack || t > 2 - slack) return 0;
  if (op.mode == Resize::Mode::linear) return std::max(1 - t, 0.0);
  const double a = op.cubic_coefficient;
  return t < 1 ? (t - 1) * ((a + 2) * t * t - t - 1) : a * (t - 1) * (t - 2) * (t - 2);
}

/// Fills in the weights of one output, which start as zeros, and returns its first tap.
int64_t weigh(const Resize& op, const Stretch& stretch, double position,
              std::span<double> weights) {
  const double widening = widening_of(op, stretch);
  const double reach = reach_of(op, stretch);
  // Further out than this, the filter sees nothing but the edge.
  position = std::clamp(position, -reach, static_cast<double>(stretch.input) + reach);
  const auto start = static_cast<int64_t>(std::floor(position - reach / 2)) + 1;
  const int64_t first = std::clamp<int64_t>(start, 0, stretch.input - std::ssize(weights));
  const auto inside = [&](int64_t i) { return std::clamp<int64_t>(i, 0, stretch.input - 1); };
  for (int64_t i = start; i < start + static_cast<int64_t>(reach); ++i) {
    if (op.exclude_outside && inside(i) != i) continue;
    weights[inside(i) - first] +=
        filter(op, std::abs(static_cast<double>(i) - position) / widening);
  }
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight = total == 0 ? 0 : weight / total;
  if (total == 0) weights[inside(std::llround(position)) - first] = 1;
  return first;
}

ResizeAxis table_of(const Resize& op, const Stretch& stretch, Range outputs) {
  const bool nearest = op.mode == Resize::Mode::nearest;
  const auto last = static_cast<double>(stretch.input - 1);
  ResizeAxis table{stretch.axis,
                   std::min(static_cast<int64_t>(reach_of(op, stretch)), stretch.input)};
  MemoryLimit::expect_room(outputs.size() * (1 + table.taps) * size_of(DType::f64));
  table.first.resize(outputs.size());
  table.weights.resize(outputs.size() * table.taps, nearest ? 1 : 0);
  table.outside.resize(outputs.size());
  for (int64_t i = 0; i < outputs.size(); ++i) {
    const double position = position_of(op.coordinates, stretch, outputs.begin + i);
    table.outside[i] =
        op.coordinates == Resize::Coordinates::crop && (position < 0 || position > last);
    if (nearest) {
      table.first[i] = static_cast<int64_t>(std::clamp(rounded(op.rounding, position), 0.0, last));
    } else {
      table.first[i] = weigh(op, stretch, position,
                             std::span(table.weights).subspan(i * table.taps, table.taps));
    }
  }
  return table;
}

void expect_table_fits(const Resize& op, const Stretch& stretch, int64_t outputs) {
  require(stretch.input > 0, "axis {} has no elements to make {} of", stretch.axis, stretch.output);
  require(static_cast<double>(stretch.input) < longest_axis, "axis {} is too long", stretch.axis);
  const double weights = static_cast<double>(outputs) * reach_of(op, stretch);
  require(weights <= most_weights,
          "taking axis {} from {} to {} elements needs {} weights, but the limit is {}",
          stretch.axis, stretch.input, stretch.output, weights, most_weights);
}

}  // namespace

std::vector<ResizeAxis> resize_axes(const Resize& op, const Dims& input) {
  std::vector<ResizeAxis> axes;
  for (int axis = 0; axis < input.size(); ++axis) {
    const Stretch stretch = stretch_of(op, input, axis);
    if (stretch.changes()) axes.push_back(table_of(op, stretch, {0, stretch.output}));
  }
  return axes;
}

ResizeAxis resize_part(const Resize& op, const Dims& input, int axis, Range outputs) {
  return table_of(op, stretch_of(op, input, axis), outputs);
}

void expect_part_fits(const Resize& op, const Dims& input, int axis, Range outputs) {
  expect_table_fits(op, stretch_of(op, input, axis), outputs.size());
}

bool only_copies(const std::vector<ResizeAxis>& axes) {
  return std::all_of(axes.begin(), axes.end(),
                     [](const ResizeAxis& table) { return table.taps == 1; });
}

TensorInfo output_of(const Resize& op, Infos inputs) {
  expect_count(inputs, 1, 1);
  const TensorInfo& input = inputs[0];
  const size_t listed = std::max<size_t>(op.size.size(), op.scale.size());
  require(listed > 0, "it needs a size or a scale");
  require(std::max(listed, op.regions.size()) <= static_cast<size_t>(input.rank()),
          "it lists {} axes, but the input is {}", std::max(listed, op.regions.size()), input);
  const bool nearest = op.mode == Resize::Mode::nearest;
  require(nearest || input.type != DType::boolean, "only the nearest mode takes bool");
  require(!nearest || !op.antialias, "only the linear and cubic modes take antialias");
  require(std::isfinite(op.cubic_coefficient), "the cubic coefficient must be finite, not {}",
          op.cubic_coefficient);
  require(op.coordinates == Resize::Coordinates::crop || (op.regions.empty() && !op.outside_value),
          "only the crop coordinates take regions or an outside value");
  fill_value(op.outside_value, input);

  TensorInfo output = input;
  for (int axis = 0; axis < input.rank(); ++axis) {
    output.shape[axis] = stretch_of(op, input.shape, axis).output;
  }
  if (output.elements() == 0) return output;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const Stretch stretch = stretch_of(op, input.shape, axis);
    if (stretch.changes()) expect_table_fits(op, stretch, stretch.output);
  }
  return output;
}

}  // namespace tilewise
