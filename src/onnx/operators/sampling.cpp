// The operators that sample an image at points that are given as data.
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
      {"GridSample", 2, 2, grid_sample},
      {"RoiAlign", 3, 3, roi_align},
  };
  return rows;
}

}  // namespace tilewise::onnx
