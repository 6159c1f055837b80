// MaxRoiPool: the maximum in each cell of a grid over each box, whose edges are whole pixels.
#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "onnx/operators/host.h"
#include "onnx/operators/operators.h"
#include "ops/window.h"

namespace tilewise::onnx {
namespace {

/// One axis of a box, from its first pixel to its last. The arithmetic is float32, as in ONNX
/// Runtime, since its rounding decides which cell a pixel falls in.
class BoxSide {
 public:
  BoxSide(float first, float last, int64_t cells, int64_t pixels)
      : first_(std::round(first)),
        cell_(std::max(std::round(last) - first_ + 1, 1.0F) / static_cast<float>(cells)),
        cells_(cells),
        pixels_(pixels) {
    require(std::isfinite(first_) && std::isfinite(cell_), "the boxes must be finite");
  }

  std::vector<Range> cells() const {
    std::vector<Range> pixels;
    for (int64_t cell = 0; cell < cells_; ++cell) {
      pixels.push_back({inside(std::floor(static_cast<float>(cell) * cell_)),
                        inside(std::ceil(static_cast<float>(cell + 1) * cell_))});
    }
    return pixels;
  }

 private:
  int64_t inside(double offset) const {
    return static_cast<int64_t>(std::clamp(first_ + offset, 0.0, static_cast<double>(pixels_)));
  }

  float first_;
  float cell_;
  int64_t cells_;
  int64_t pixels_;
};

/// An empty cell gives 0, and NaN propagates.
template <typename T>
T maximum_in(const T* plane, int64_t width, Range rows, Range columns) {
  if (rows.size() <= 0 || columns.size() <= 0) return 0;
  T best = plane[rows.begin * width + columns.begin];
  bool has_nan = false;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (const T value : std::span(plane + row * width + columns.begin, columns.size())) {
      best = std::max(best, value);
      has_nan |= std::isnan(value);
    }
  }
  return has_nan ? NAN : best;
}

template <typename T>
Tensor pool_boxes(const Tensor& x, const Tensor& boxes, Size2d cells, float scale) {
  const Dims& input = x.shape();
  const Dims shape{boxes.shape()[0], input[1], cells.height, cells.width};
  std::vector<T> maxima = zeros_for<T>(shape);
  if (maxima.empty()) return Tensor({x.type(), shape});
  const std::vector<T> pixels = elements_of<T>(x);
  const std::vector<float> numbers = elements_of<float>(boxes);
  T* next = maxima.data();
  for (int64_t index = 0; index < shape[0]; ++index) {
    const float* box = &numbers[5 * index];
    require(box[0] >= 0 && box[0] < static_cast<double>(input[0]),
            "box {} is in image {}, but there are {} images", index, box[0], input[0]);
    const std::vector<Range> across =
        BoxSide(box[1] * scale, box[3] * scale, cells.width, input[3]).cells();
    const std::vector<Range> down =
        BoxSide(box[2] * scale, box[4] * scale, cells.height, input[2]).cells();
    const int64_t first_plane = static_cast<int64_t>(box[0]) * input[1];
    for (int64_t plane = first_plane; plane < first_plane + input[1]; ++plane) {
      for (const Range& rows : down) {
        for (const Range& columns : across)
          *next++ =
              maximum_in(pixels.data() + plane * input[2] * input[3], input[3], rows, columns);
      }
    }
  }
  return tensor_with(x.type(), shape, maxima);
}

Lowering max_roi_pool(NodeReader& node) {
  const Integers sizes = node.find<Integers>("pooled_shape").value_or(Integers{});
  require(sizes.size() == 2 && sizes[0] >= 1 && sizes[1] >= 1,
          "\"pooled_shape\" must be two positive sizes");
  const Size2d cells{sizes[0], sizes[1]};
  return on_host(node, [cells, scale = node.real("spatial_scale", 1)](const Data& inputs) {
    const Tensor& x = tensor_at(inputs, 0);
    const Tensor& boxes = tensor_at(inputs, 1);
    require(is_float(x.type()) && x.info().rank() == 4,
            "the input must be floats [N,C,H,W], not {}", x.info());
    require(is_float(boxes.type()) && boxes.info().rank() == 2 && boxes.shape()[1] == 5,
            "the boxes must be floats [R,5], not {}", boxes.info());
    return Data{x.type() == DType::f32 ? pool_boxes<float>(x, boxes, cells, scale)
                                       : pool_boxes<double>(x, boxes, cells, scale)};
  });
}

}  // namespace

OperatorTable roi_pool_operators() {
  static constexpr OperatorRow rows[] = {
      {"MaxRoiPool", 2, 2, max_roi_pool},
  };
  return rows;
}

}  // namespace tilewise::onnx
