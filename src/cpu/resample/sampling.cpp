// GridSample over two axes, and RoiAlign. A sample's pixels and weights are worked out once, and
// serve all its channels.
#include "ops/sampling.h"

#include <cmath>

#include "core/element.h"
#include "cpu/offers.h"
#include "ops/indexing.h"

namespace tilewise::cpu {
namespace {

constexpr int64_t points_per_task = 256;
/// The error of a sum in float grows with its terms.
constexpr int64_t most_float_samples = 1 << 12;

/// The pixels of one sample, each as its offset in a plane of the input.
struct Corners {
  std::array<int64_t, 4> offsets;
  std::array<float, 4> weights;
  int count;
};

/// Neither axis may have more than two taps.
Corners corners_of(const Taps& rows, const Taps& columns, const Dims& strides) {
  Corners corners{};
  for (const Taps::Tap& row : rows) {
    for (const Taps::Tap& column : columns) {
      corners.offsets[corners.count] = row.index * strides[2] + column.index * strides[3];
      corners.weights[corners.count++] = static_cast<float>(row.weight * column.weight);
    }
  }
  return corners;
}

float sample(const Corners& corners, const float* plane) {
  float sum = 0;
  for (int i = 0; i < corners.count; ++i) sum += corners.weights[i] * plane[corners.offsets[i]];
  return sum;
}

// The next two are for images whose channels are contiguous.

void add_sample(const Corners& corners, const float* image, int64_t channels,
                float* __restrict sums) {
  const auto [offsets, weights, count] = corners;
  if (count == 4) {
    for (int64_t c = 0; c < channels; ++c) {
      sums[c] += weights[0] * image[offsets[0] + c] + weights[1] * image[offsets[1] + c] +
                 weights[2] * image[offsets[2] + c] + weights[3] * image[offsets[3] + c];
    }
    return;
  }
  for (int i = 0; i < count; ++i) {
    for (int64_t c = 0; c < channels; ++c) sums[c] += weights[i] * image[offsets[i] + c];
  }
}

/// A sample outside the image counts as 0.
void keep_largest(const Corners& corners, const float* image, int64_t channels,
                  float* __restrict largest) {
  const auto keep = [&](auto term) {
    for (int64_t c = 0; c < channels; ++c) {
      const float value = term(c);
      largest[c] = value > largest[c] || std::isnan(value) ? value : largest[c];
    }
  };
  if (corners.count == 0) keep([](int64_t) { return 0.0F; });
  for (int i = 0; i < corners.count; ++i) {
    const float weight = corners.weights[i];
    const float* pixel = image + corners.offsets[i];
    keep([=](int64_t c) { return weight * pixel[c]; });
  }
}

struct GridSampler {
  GridSample op;
  TensorInfo input;
  TensorInfo grid;
  TensorInfo output;

  int64_t points() const { return output.shape[2] * output.shape[3]; }

  /// Up to `points_per_task` points of one image, in row order from `first`.
  void run(const Call& call, int64_t n, int64_t first) const {
    const int64_t count = std::min(points_per_task, points() - first);
    std::array<Corners, points_per_task> corners;
    std::array<float*, points_per_task> targets;
    int64_t y = first / output.shape[3];
    int64_t x = first % output.shape[3];
    for (int64_t i = 0; i < count; ++i) {
      const float* point =
          call.input(1) + n * grid.strides[0] + y * grid.strides[1] + x * grid.strides[2];
      corners[i] = corners_of(grid_taps(op, grid.type, point[grid.strides[3]], input.shape[2]),
                              grid_taps(op, grid.type, point[0], input.shape[3]), input.strides);
      targets[i] =
          call.output() + n * output.strides[0] + y * output.strides[2] + x * output.strides[3];
      if (++x < output.shape[3]) continue;
      x = 0;
      ++y;
    }

    const float* image = call.input(0) + n * input.strides[0];
    const int64_t channels = input.shape[1];
    if (input.strides[1] == 1 && output.strides[1] == 1) {
      for (int64_t i = 0; i < count; ++i) {
        std::fill_n(targets[i], channels, 0.0F);
        add_sample(corners[i], image, channels, targets[i]);
      }
      return;
    }
    for (int64_t c = 0; c < channels; ++c) {
      const float* plane = image + c * input.strides[1];
      const int64_t channel = c * output.strides[1];
      for (int64_t i = 0; i < count; ++i) targets[i][channel] = sample(corners[i], plane);
    }
  }
};

Routine configure_grid_sample(const Machine& machine, const Request& request) {
  const GridSampler sampler{std::get<GridSample>(request.op), request.input(0), request.input(1),
                            request.output()};
  const int64_t groups = ceil_div(sampler.points(), points_per_task);
  return {[=, &machine](const Call& call) {
    machine.pool.parallel_for(sampler.output.shape[0] * groups, [&](int64_t task, int /*worker*/) {
      sampler.run(call, task / groups, task % groups * points_per_task);
    });
  }};
}

struct BoxPooler {
  RoiAlign op;
  TensorInfo input;
  TensorInfo boxes;
  TensorInfo images;
  TensorInfo output;

  int64_t image_of(const Call& call, int64_t box) const {
    const int64_t offset = box * images.strides[0] * size_of(images.type);
    return load_as<int64_t>(images.type, call.inputs[2] + offset);
  }

  /// One row of the cells of a box.
  void run(const Call& call, int64_t box, int64_t row) const {
    const auto edge = [&](int side) {
      return call.input(1)[box * boxes.strides[0] + side * boxes.strides[1]];
    };
    const BoxSide y(op, edge(1), edge(3), op.size.height, input.shape[2]);
    const BoxSide x(op, edge(0), edge(2), op.size.width, input.shape[3]);
    const float* image =
        call.input(0) + from_start(image_of(call, box), input.shape[0]) * input.strides[0];
    float* cells = call.output() + box * output.strides[0] + row * output.strides[2];
    for (int64_t column = 0; column < op.size.width; ++column) {
      pool(image, y, row, x, column, cells + column * output.strides[3]);
    }
  }

  void pool(const float* image, const BoxSide& y, int64_t row, const BoxSide& x, int64_t column,
            float* cell) const {
    const bool average = op.function == Pool2d::Function::average;
    const Range rows = y.samples_near(row);
    const Range columns = x.samples_near(column);
    const bool is_empty = rows.size() == 0 || columns.size() == 0;
    std::fill_n(cell, input.shape[1], average || is_empty ? 0 : -INFINITY);
    if (is_empty) return;
    const double samples = static_cast<double>(y.samples()) * static_cast<double>(x.samples());
    if (average && rows.size() * columns.size() > most_float_samples) {
      return average_in_double(image, y, row, x, column, samples, cell);
    }
    const auto combine = average ? add_sample : keep_largest;
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      const Taps taps = y.taps(row, i);
      for (int64_t j = columns.begin; j < columns.end; ++j) {
        combine(corners_of(taps, x.taps(column, j), input.strides), image, input.shape[1], cell);
      }
    }
    if (!average) return;
    const auto divisor = static_cast<float>(samples);
    for (int64_t c = 0; c < input.shape[1]; ++c) cell[c] /= divisor;
  }

  [[gnu::noinline]] void average_in_double(const float* image, const BoxSide& y, int64_t row,
                                           const BoxSide& x, int64_t column, double samples,
                                           float* cell) const {
    const Range rows = y.samples_near(row);
    const Range columns = x.samples_near(column);
    constexpr int64_t at_once = 256;
    for (int64_t first = 0; first < input.shape[1]; first += at_once) {
      const int64_t count = std::min(at_once, input.shape[1] - first);
      std::array<double, at_once> sums{};
      for (int64_t i = rows.begin; i < rows.end; ++i) {
        for (int64_t j = columns.begin; j < columns.end; ++j) {
          const Corners corners = corners_of(y.taps(row, i), x.taps(column, j), input.strides);
          for (int64_t c = 0; c < count; ++c) sums[c] += sample(corners, image + first + c);
        }
      }
      for (int64_t c = 0; c < count; ++c) cell[first + c] = static_cast<float>(sums[c] / samples);
    }
  }
};

Routine configure_roi_align(const Machine& machine, const Request& request) {
  const BoxPooler pooler{std::get<RoiAlign>(request.op), request.input(0), request.input(1),
                         request.input(2), request.output()};
  return {[=, &machine](const Call& call) {
    const int64_t boxes = pooler.output.shape[0];
    const int64_t rows = pooler.output.shape[2];
    for (int64_t box = 0; box < boxes; ++box) {
      checked_index(pooler.image_of(call, box), pooler.input.shape[0]);
    }
    machine.pool.parallel_for(boxes * rows, [&](int64_t task, int /*worker*/) {
      pooler.run(call, task / rows, task % rows);
    });
  }};
}

}  // namespace

Offers offers(const Machine& machine, const GridSample& op, const Request& request) {
  if (request.output().rank() != 4 || op.mode == Resize::Mode::cubic) return {};
  return sole_offer(machine, "sample", {}, {}, configure_grid_sample);
}

Offers typed_offers(const Machine& machine, const RoiAlign& /*op*/, const Request& request) {
  if (request.output().type != DType::f32) return {};
  const Layout pixels = Layout::channels_last();
  return sole_offer(machine, "sample", {pixels}, pixels, configure_roi_align);
}

}  // namespace tilewise::cpu
