// Resize, and Upsample, which came before it.
#include <algorithm>
#include <cmath>

#include "core/element.h"
#include "core/fail.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

using Reals = std::vector<double>;

/// In the order of the choices of keep_aspect_ratio_policy.
enum class Aspect : uint8_t { stretch, not_larger, not_smaller };

/// Empty, if the input is left out: before opset 13, an empty tensor was the way to say so.
Reals reals(Tracer& t, size_t input) {
  return t.has_input(input) ? t.input(input).values<double>() : Reals{};
}

void expect_length(const char* name, size_t length, size_t expected) {
  require(length == expected, "\"{}\" must have {} values, not {}", name, expected, length);
}

/// Upsample, and Resize in opset 10. Nearest rounds down along the axes that grow, and up along
/// those that shrink, so it may take two steps.
Term scale_asymmetrically(Tracer& t, Resize::Mode mode, const Reals& scales) {
  Term x = t.input(0);
  expect_length("scales", scales.size(), x.rank());
  Resize op{.scale = std::vector<float>(scales.begin(), scales.end()),
            .mode = mode,
            .coordinates = Resize::Coordinates::asymmetric,
            .rounding = Resize::Rounding::down};
  const auto shrinks = [](float scale) { return scale < 1; };
  if (mode == Resize::Mode::nearest && std::any_of(op.scale.begin(), op.scale.end(), shrinks)) {
    Resize shrink = op;
    shrink.rounding = Resize::Rounding::up;
    for (float& scale : shrink.scale) scale = std::min(scale, 1.0F);
    std::replace_if(op.scale.begin(), op.scale.end(), shrinks, 1.0F);
    x = x.then(shrink);
  }
  const bool done = std::all_of(op.scale.begin(), op.scale.end(), [](float s) { return s == 1; });
  return done ? x : x.then(op);
}

Lowering upsample(NodeReader& node) {
  const bool linear = node.choice("mode", {"nearest", "linear"}) == 1;
  const Resize::Mode mode = linear ? Resize::Mode::linear : Resize::Mode::nearest;
  std::optional<Reals> scales;
  if (node.opset() < 9) scales = node.find<Reals>("scales");
  node.needs_elements(1);
  return [=](Tracer& t) {
    require(t.input_count() <= 2, "it takes no region or sizes before opset 11");
    return scale_asymmetrically(t, mode, scales ? *scales : reals(t, 1));
  };
}

Resize::Coordinates read_coordinates(NodeReader& node) {
  using enum Resize::Coordinates;
  constexpr Resize::Coordinates all[] = {half_pixel,    half_pixel_symmetric, pytorch_half_pixel,
                                         tf_half_pixel, asymmetric,           align_corners,
                                         crop};
  return all[node.choice(
      "coordinate_transformation_mode",
      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn",
       "asymmetric", "align_corners", "tf_crop_and_resize"})];
}

Resize read_filter(NodeReader& node) {
  using enum Resize::Mode;
  using enum Resize::Rounding;
  constexpr Resize::Mode modes[] = {nearest, linear, cubic};
  constexpr Resize::Rounding roundings[] = {half_down, half_up, down, up};
  Resize op{.mode = modes[node.choice("mode", {"nearest", "linear", "cubic"})]};
  op.coordinates = read_coordinates(node);
  op.rounding = roundings[node.choice(
      "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})];
  op.antialias = node.opset() >= 18 && node.flag("antialias") && op.mode != nearest;
  op.exclude_outside = node.flag("exclude_outside");
  op.cubic_coefficient = node.real("cubic_coeff_a", -0.75F);
  return op;
}

/// Gives all the listed axes the least or the greatest of the scales that their sizes ask for.
void keep_aspect(Resize& op, Aspect aspect, const Dims& shape, const std::vector<int>& axes) {
  const auto scaled = [&](int64_t length, int by) {
    return static_cast<double>(length) * static_cast<double>(op.size[by]) /
           static_cast<double>(shape[by]);
  };
  for (const int axis : axes) {
    require(shape[axis] > 0, "axis {} is empty, so there is no aspect ratio to keep", axis);
  }
  const auto [least, greatest] = std::minmax_element(
      axes.begin(), axes.end(), [&](int a, int b) { return scaled(1, a) < scaled(1, b); });
  const int leader = aspect == Aspect::not_larger ? *least : *greatest;
  const auto scale = static_cast<float>(scaled(1, leader));
  Dims size = op.size;
  if (scale != 0) op.scale.assign(shape.size(), 1);
  for (const int axis : axes) {
    const double length = std::floor(scaled(shape[axis], leader) + 0.5);
    require(std::abs(length) < 0x1p62, "the size {} is too large", length);
    size[axis] = static_cast<int64_t>(length);
    if (scale != 0) op.scale[axis] = scale;
  }
  op.size = size;
}

void set_regions(Resize& op, const Reals& roi, int rank, const std::vector<int>& axes) {
  if (roi.empty()) return;
  expect_length("roi", roi.size(), 2 * axes.size());
  op.regions.resize(rank);
  for (size_t i = 0; i < axes.size(); ++i) op.regions[axes[i]] = {roi[i], roi[i + axes.size()]};
}

/// The attribute is a float whatever the tensor's type, so it is rounded and saturated.
Scalar as_element(float value, DType type) {
  if (is_float(type)) return value;
  std::byte element[8];
  store_as<double>(type, element, std::nearbyint(value));
  if (type == DType::u64) return load_as<uint64_t>(type, element);
  return load_as<int64_t>(type, element);
}

Lowering resize(NodeReader& node) {
  if (node.opset() < 11) return upsample(node);
  const Resize filter = read_filter(node);
  const bool crops = filter.coordinates == Resize::Coordinates::crop;
  const float outside_value = node.real("extrapolation_value", 0);
  IntegersParameter axes;
  Aspect aspect = Aspect::stretch;
  if (node.opset() >= 18) {
    axes.attribute = node.find<Integers>("axes");
    aspect = static_cast<Aspect>(
        node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}));
  }
  if (crops) node.needs_elements(1);
  node.needs_elements(2);
  const IntegersParameter sizes_input = node.parameter("sizes", 3);
  return [=](Tracer& t) {
    const TensorInfo input = t.input(0).info();
    const std::vector<int> along = listed_axes(t, axes, input.rank());
    const Reals scales = reals(t, 2);
    const Integers sizes = sizes_input.find(t).value_or(Integers{});
    require(scales.empty() != sizes.empty(), "it needs \"scales\" or \"sizes\", but not both");
    Resize op = filter;
    if (sizes.empty()) {
      expect_length("scales", scales.size(), along.size());
      op.scale.assign(input.rank(), 1);
      for (size_t i = 0; i < along.size(); ++i) op.scale[along[i]] = static_cast<float>(scales[i]);
    } else {
      expect_length("sizes", sizes.size(), along.size());
      op.size = input.shape;
      for (size_t i = 0; i < along.size(); ++i) op.size[along[i]] = sizes[i];
      if (aspect != Aspect::stretch) keep_aspect(op, aspect, input.shape, along);
    }
    if (crops) {
      set_regions(op, reals(t, 1), input.rank(), along);
      op.outside_value = as_element(outside_value, input.type);
    }
    return t.input(0).then(op);
  };
}

}  // namespace

OperatorTable resize_operators() {
  static constexpr OperatorRow rows[] = {
      {"Resize", 2, 4, resize},
      {"Upsample", 1, 2, upsample},
  };
  return rows;
}

}  // namespace tilewise::onnx
