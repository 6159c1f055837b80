// GridSample, RoiAlign and CropAndResize, with a work-item for each output.
#include "opencl/bad_index.h"
#include "opencl/resample/sampling_parameters.h"

namespace tilewise::opencl {
namespace {

static_assert(abi::border_reflect == static_cast<int>(GridSample::Border::reflect));

void build_grid_sample(Launches& launches, const Request& request) {
  const auto& op = std::get<GridSample>(request.op);
  const TensorInfo& input = request.input(0);
  const TensorInfo& output = request.output();
  const Dims& grid = request.input(1).strides;
  const abi::GridSampleParameters p{
      .elements = argument(loops_over(output.shape, {output.strides,
                                                     {input.strides[0], input.strides[1], 0, 0},
                                                     {grid[0], 0, grid[1], grid[2]}})),
      .size = point(input.shape[2], input.shape[3]),
      .strides = point(input.strides[2], input.strides[3]),
      .coordinate_stride = narrow(grid[3]),
      .is_nearest = op.mode == Resize::Mode::nearest,
      .border = static_cast<int>(op.border),
      .align_corners = op.align_corners};
  launches.add_for_types({"grid_sample"}, p, {Slot::output(), Slot::input(0), Slot::input(1)},
                         output.elements());
}

abi::BoxCells box_cells_of(const Request& request) {
  const TensorInfo& input = request.input(0);
  const TensorInfo& output = request.output();
  const StrideList strides{
      output.strides, {0, input.strides[1], 0, 0}, {1, 0, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}};
  return {.elements = argument(loops_over(output.shape, strides)),
          .size = point(input.shape[2], input.shape[3]),
          .strides = point(input.strides[2], input.strides[3]),
          .images = narrow(input.shape[0]),
          .image_stride = narrow(input.strides[0]),
          .box_strides = point(request.input(1).strides[0], request.input(1).strides[1]),
          .index = argument(request.input(2).type),
          .index_stride = narrow(request.input(2).strides[0]),
          .cells = point(output.shape[2], output.shape[3])};
}

std::vector<Slot> box_slots(Launches& launches, const Request& request) {
  return {Slot::output(), Slot::input(0), Slot::input(1), Slot::input(2),
          add_index_report(launches, request.inputs[2], request.input(0).shape[0])};
}

void build_roi_align(Launches& launches, const Request& request) {
  const auto& op = std::get<RoiAlign>(request.op);
  const abi::RoiAlignParameters p{.boxes = box_cells_of(request),
                                  .samples = narrow(op.samples),
                                  .scale = op.scale,
                                  .half_pixel = op.half_pixel,
                                  .is_average = op.function == Pool2d::Function::average};
  launches.add_for_types({"roi_align"}, p, box_slots(launches, request),
                         request.output().elements());
}

void build_crop_and_resize(Launches& launches, const Request& request) {
  const auto& op = std::get<CropAndResize>(request.op);
  const abi::CropAndResizeParameters p{.boxes = box_cells_of(request),
                                       .element = argument(request.input(0).type),
                                       .is_nearest = op.mode == Resize::Mode::nearest,
                                       .outside_value = op.outside_value};
  launches.add({"crop_and_resize"}, p, box_slots(launches, request), request.output().elements());
}

}  // namespace

Offers offers(const Gpu& gpu, const GridSample& op, const Request& request) {
  if (request.output().rank() != 4 || op.mode == Resize::Mode::cubic) return {};
  return sole_offer(gpu, {"sample"}, build_grid_sample);
}

Offers typed_offers(const Gpu& gpu, const RoiAlign& /*op*/, const Request& request) {
  if (!is_kernel_float(request.output().type)) return {};
  return untuned_offer(gpu, {"sample"}, build_roi_align);
}

Offers typed_offers(const Gpu& gpu, const CropAndResize& /*op*/, const Request& request) {
  if (!has_arithmetic(request.input(0).type)) return {};
  return untuned_offer(gpu, {"sample"}, build_crop_and_resize);
}

}  // namespace tilewise::opencl
