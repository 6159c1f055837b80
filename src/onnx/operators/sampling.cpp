// The operators that sample an image at points that are given as data.
#include "onnx/operators/formulas.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

Lowering grid_sample(NodeReader& node) {
  const size_t mode = node.opset() < 20 ? node.choice("mode", {"bilinear", "nearest", "bicubic"})
                                        : node.choice("mode", {"linear", "nearest", "cubic"});
  constexpr Resize::Mode modes[] = {Resize::Mode::linear, Resize::Mode::nearest,
                                    Resize::Mode::cubic};
  return apply(GridSample{.mode = modes[mode],
                          .border = static_cast<GridSample::Border>(
                              node.choice("padding_mode", {"zeros", "border", "reflection"})),
                          .align_corners = node.flag("align_corners")});
}

/// The coordinates of that many pixels, from -1 to 1.
Term pixel_coordinates(Term like, int64_t count, bool align_corners) {
  const Term doubled = (counted(like.tracer(), count) * 2).cast(like.type());
  const auto size = static_cast<double>(count);
  if (align_corners && count == 1) return doubled - 1;
  return (doubled - (size - 1)) / (align_corners ? size - 1 : size);
}

Lowering affine_grid(NodeReader& node) {
  const bool align_corners = node.flag("align_corners");
  return [align_corners, size = node.parameter("size", 1)](Tracer& t) {
    const Term theta = without_half(t.input(0));
    const Dims image(size.get(t));
    const int axes = image.size() - 2;
    require(axes == 2 || axes == 3, "\"size\" must have 4 or 5 values, not {}", image.size());
    const Dims matrices{image[0], axes, axes + 1};
    require(is_float(theta.type()) && theta.shape() == matrices, "theta must be floats {}, not {}",
            matrices, theta.info());
    Dims column = Dims::filled(axes + 2, 1);
    column[0] = image[0];
    column[axes + 1] = axes;
    Term grid = theta.select(2, axes).reshape(column);
    for (int axis = 1; axis <= axes; ++axis) {
      const Term places = pixel_coordinates(theta, image[axis + 1], align_corners);
      grid =
          grid + lying_along(places, axis, axes + 2) * theta.select(2, axes - axis).reshape(column);
    }
    return narrowed_to(t.input(0).type(), grid);
  };
}

Lowering roi_align(NodeReader& node) {
  const bool takes_max = node.choice("mode", {"avg", "max"}) == 1;
  const bool half_pixel =
      node.opset() >= 16 &&
      node.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  return apply(RoiAlign{.function = takes_max ? Pool2d::Function::max : Pool2d::Function::average,
                        .size = {node.integer("output_height", 1), node.integer("output_width", 1)},
                        .samples = node.integer("sampling_ratio", 0),
                        .scale = node.real("spatial_scale", 1),
                        .half_pixel = half_pixel});
}

}  // namespace

OperatorTable sampling_operators() {
  static constexpr OperatorRow rows[] = {
      {"AffineGrid", 2, 2, affine_grid},
      {"GridSample", 2, 2, grid_sample},
      {"RoiAlign", 3, 3, roi_align},
  };
  return rows;
}

}  // namespace tilewise::onnx
