#include "core/loop_nest.h"
#include "core/strides.h"
#include "cpu/offers.h"
#include "cpu/resample/pixel_sum.h"

namespace tilewise::cpu {
namespace {

class GridSampler {
 public:
  GridSampler(const Machine& machine, const Request& request, WorkspaceLayout& /*workspace*/)
      : kernels_(&machine.typed_kernels),
        op_(std::get<GridSample>(request.op)),
        input_(request.input(0)),
        coordinate_stride_(request.input(1).strides.back()),
        channel_stride_(request.output().strides[1]) {
    const TensorInfo& grid = request.input(1);
    Dims points = request.output().shape;
    Dims output_strides = request.output().strides;
    Dims grid_strides = grid.strides;
    Dims image_strides = Dims::filled(grid.rank() - 1, 0);
    points.erase(1);
    output_strides.erase(1);
    grid_strides.erase(grid.rank() - 1);
    image_strides[0] = input_.strides[0];
    rows_ = {points, {output_strides, grid_strides, image_strides}};
    points_ = rows_.take_innermost();
  }

  int64_t tasks() const { return rows_.count() * ceil_div(points_.size, points_per_task); }

  void run(const Call& call, int64_t task, int /*worker*/) const {
    const int64_t groups = ceil_div(points_.size, points_per_task);
    const Offsets start = rows_.offsets(task / groups);
    const int64_t first = task % groups * points_per_task;
    const int64_t channels = input_.shape[1];
    const int64_t end = std::min(first + points_per_task, points_.size);
    const auto offset = [&](int tensor, int64_t i) {
      return start[tensor] + i * points_.strides[tensor];
    };
    // The pixels of several points are found before any is read, so that their cache misses
    // overlap.
    std::array<PixelSum, 16> sums;
    for (int64_t batch = first; batch < end; batch += std::ssize(sums)) {
      const int64_t count = std::min<int64_t>(std::ssize(sums), end - batch);
      for (int64_t i = 0; i < count; ++i)
        find_pixels(call.input(0) + offset(2, batch + i), call.input(1) + offset(1, batch + i),
                    sums[i]);
      for (int64_t i = 0; i < count; ++i) {
        float* target = call.output() + offset(0, batch + i);
        if (channels >= deep_pixel) {
          sums[i].blend(*kernels_, channels, target);
          continue;
        }
        for (int64_t c = 0; c < channels; ++c)
          target[c * channel_stride_] = sums[i].at(c * input_.strides[1]);
      }
    }
  }

  /// From this many channels on, they are contiguous and lie across the vectors.
  static constexpr int64_t deep_pixel = 8;

 private:
  static constexpr int64_t points_per_task = 256;

  void find_pixels(const float* image, const float* point, PixelSum& sum) const {
    const int last = input_.rank() - 1;
    // The axes are counted from the last, as the coordinates are.
    const auto taps = [&](int axis) {
      return grid_taps(op_, DType::f32, point[axis * coordinate_stride_],
                       input_.shape[last - axis]);
    };
    static constexpr Taps only_one{{{{0, 1}}}, 1};
    const Taps columns = taps(0);
    const Taps rows = last > 2 ? taps(1) : only_one;
    const int64_t row_stride = input_.strides[last - 1];
    sum.count = 0;
    if (last < 4) return sum.add(image, rows, row_stride, columns, input_.strides[last]);
    for (const Taps::Tap& plane : taps(2))
      sum.add(image + plane.index * input_.strides[2], rows, row_stride, columns,
              input_.strides[last], plane.weight);
  }

  const TypedKernels* kernels_;
  GridSample op_;
  TensorInfo input_;
  int64_t coordinate_stride_;
  int64_t channel_stride_;  // of the output
  LoopNest rows_;           // over the output, the grid and the images
  Loop points_;
};

}  // namespace

Offers offers(const Machine& machine, const GridSample& /*op*/, const Request& request) {
  const bool is_deep = request.input(0).shape[1] >= GridSampler::deep_pixel;
  const Layout images = is_deep ? Layout::channels_last() : Layout{};
  return sole_offer(machine, "sample", {images}, images, routine_of_tasks<GridSampler>);
}

}  // namespace tilewise::cpu
