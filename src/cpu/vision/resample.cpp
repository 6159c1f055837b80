// Warp and PyramidDown.
#include "cpu/vision/pyramid.h"

namespace tilewise::cpu {
namespace {

template <typename T>
Routine configure_warp(const Machine& machine, const Request& request) {
  const auto& op = std::get<vision::Warp>(request.op);
  const ImageShape shape = image_shape(request.input(0));
  const TensorInfo output = request.output();
  const WarpRow<T> each{.stride = request.input(0).strides[0],
                        .height = shape.height,
                        .width = shape.width,
                        .channels = shape.channels,
                        .is_perspective = request.input(1).shape[0] == 3,
                        .is_linear = op.interpolation == vision::Interpolation::linear,
                        .border = op.border,
                        .output_width = output.shape[1]};
  return {[=, &machine](const Call& call) {
    for_each_range(machine, output.shape[0], [&](Range rows, int /*worker*/) {
      WarpRow<T> row = each;
      row.image = call.input<T>(0);
      row.matrix = call.input(1);
      // Where the image moves to in a few rows of the output, if the map is about affine.
      const auto drift = [](float slope) {
        return std::abs(slope) < 64 ? std::lround(4 * slope) : 0;
      };
      row.ahead = drift(row.matrix[4]) * row.stride + drift(row.matrix[1]) * row.channels;
      for (row.y = rows.begin; row.y < rows.end; ++row.y) {
        row.output = call.output<T>() + row.y * output.strides[0];
        kernels_for<T>(machine).warp(row);
      }
    });
  }};
}

template <typename T>
Routine configure_pyramid(const Machine& machine, const Request& request) {
  const vision::Border border = std::get<vision::PyramidDown>(request.op).border;
  const TensorInfo input = request.input(0);
  const int64_t output_stride = request.output().strides[0];
  WorkspaceLayout layout;
  const Halver<T> halve(machine, image_shape(input), layout);
  const auto run = [=](const Call& call) {
    halve(image_view(input, call.input<T>(0)), border, call.output<T>(), output_stride,
          call.workspace);
  };
  return {run, layout.bytes()};
}

}  // namespace

Offers typed_offers(const Machine& machine, const vision::Warp& /*op*/, const Request& request) {
  return sole_offer(machine, "image", {whole_rows, Layout::dense()}, whole_rows,
                    has_float_pixels(request) ? configure_warp<float> : configure_warp<uint8_t>);
}

Offers typed_offers(const Machine& machine, const vision::PyramidDown& /*op*/,
                    const Request& request) {
  return sole_offer(
      machine, "image", {whole_rows}, whole_rows,
      has_float_pixels(request) ? configure_pyramid<float> : configure_pyramid<uint8_t>);
}

}  // namespace tilewise::cpu
