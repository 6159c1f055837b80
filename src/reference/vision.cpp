// The image operators, but for optical flow.
#include <cmath>
#include <numbers>

#include "ops/frame.h"
#include "ops/ranking.h"
#include "reference/operators.h"
#include "reference/picture.h"

namespace tilewise::reference {
namespace {

bool is_not_a_number(double value) { return std::isnan(value); }

/// Calls `visit(value, {y, x})` for one channel, in row order.
template <typename Visit>
void for_each_pixel(const Tensor& image, int64_t channel, const Visit& visit) {
  const Dims size{image.shape()[0], image.shape()[1]};
  const Tensor plane =
      image.info().rank() == 2 ? image : image.slice(2, channel, channel + 1).reshape(size);
  for_each_index(size, [&](const Dims& place) { visit(number_at(plane, place), place); });
}

/// The red, green and blue of a YUV frame.
Picture decoded(const vision::Preprocess& op, Tensors inputs, const ImageShape& shape) {
  const ChromaLayout chroma = chroma_layout(op.format, infos_of(inputs));
  const YuvFactors by = factors_of(op.encoding);
  const auto colour = [&](int64_t y, int64_t x, int64_t channel) {
    const Dims& strides = inputs[0].strides();
    const int luma =
        static_cast<const uint8_t*>(inputs[0].raw_data())[y * strides[0] + x * strides[1]];
    const uint8_t* pair = static_cast<const uint8_t*>(inputs.back().raw_data()) +
                          (y >> chroma.row_shift) * chroma.row_stride + x / 2 * chroma.pair_stride;
    const int u = pair[chroma.u] - 128;
    const int v = pair[chroma.v] - 128;
    const std::array tints{by.red_v * v, by.green_u * u + by.green_v * v, by.blue_u * u};
    const int sum = by.luma * std::max(luma - by.black, 0) + tints[channel];
    return std::clamp(std::floor(std::ldexp(sum, -YuvFactors::fractional_bits) + 0.5), 0.0, 255.0);
  };
  return {shape, tabulate(shape, colour), {}};
}

}  // namespace

// This is float32 arithmetic in a fixed order, since a rounding here may choose another pixel.
void compute(const vision::Warp& op, Tensors inputs, const Tensor& output) {
  const Picture image = picture_of(inputs[0], op.border);
  const std::vector<float> matrix = inputs[1].to_vector<float>();
  const auto warped = [&](int64_t y, int64_t x, int64_t channel) -> double {
    const auto apply = [&](const float* row) {
      return row[0] * static_cast<float>(x) + (row[1] * static_cast<float>(y) + row[2]);
    };
    const auto coordinate = [&](const float* row, int64_t size) {
      const float place = matrix.size() == 9 ? apply(row) / apply(&matrix[6]) : apply(row);
      const float margin = op.border.mode == vision::Border::Mode::constant ? 1 : 0;
      return place > -margin ? std::min(place, static_cast<float>(size - 1) + margin) : -margin;
    };
    const float u = coordinate(&matrix[0], image.shape.width);
    const float v = coordinate(&matrix[3], image.shape.height);
    if (op.interpolation == vision::Interpolation::nearest) {
      return image(std::llrint(v), std::llrint(u), channel);
    }
    const float value = image.bilinear(v, u, channel);
    return output.type() == DType::u8 ? std::nearbyint(value) : value;
  };
  write(tabulate(image_shape(output.info()), warped), output);
}

void compute(const vision::NonlinearFilter& op, Tensors inputs, const Tensor& output) {
  using enum vision::NonlinearFilter::Function;
  const Picture image = picture_of(inputs[0], op.border);
  const Size2d size = op.neighborhood.size;
  const std::vector<Cell> cells = cells_of(op.neighborhood);
  const size_t last = cells.size() - 1;
  const size_t rank = op.function == median ? cells.size() / 2 : op.function == min ? 0 : last;
  std::vector<double> seen;
  const auto filtered = [&](int64_t y, int64_t x, int64_t channel) {
    seen.clear();
    for (const Cell& cell : cells) {
      seen.push_back(image(y + cell.y - size.height / 2, x + cell.x - size.width / 2, channel));
    }
    double ranked = NAN;
    if (std::none_of(seen.begin(), seen.end(), is_not_a_number)) {
      std::nth_element(seen.begin(), seen.begin() + rank, seen.end());
      ranked = seen[rank];
    }
    if (op.function != keep_maxima) return ranked;
    return image(y, x, channel) >= ranked ? image(y, x, channel) : 0;
  };
  write(tabulate(image.shape, filtered), output);
}

void compute(const vision::Gradient& op, Tensors inputs, const Tensor& output) {
  const Picture image = picture_of(inputs[0], op.border);
  for (const int axis : {0, 1}) {
    const auto derivative = [&](int64_t y, int64_t x, int64_t channel) {
      const Xy slope = slope_at(image, smoothing_of(op.filter), y, x, channel);
      return axis == 0 ? slope.x : slope.y;
    };
    write(tabulate(image.shape, derivative), output.slice(0, axis, axis + 1));
  }
}

void compute(const vision::Polar& op, Tensors inputs, const Tensor& output) {
  write_each(output, {}, [&](const Dims& index) {
    const double x = number_at(inputs[0], index);
    const double y = number_at(inputs[1], index);
    if (op.function == vision::Polar::Function::magnitude) return std::sqrt(x * x + y * y);
    const double angle = std::atan2(std::abs(y), x == 0 ? 0 : x);  // -0 is no direction
    return y < 0 ? 2 * std::numbers::pi - angle : angle;
  });
}

void compute(const vision::MeanAndDeviation& /*op*/, Tensors inputs, const Tensor& output) {
  const ImageShape shape = image_shape(inputs[0].info());
  const auto count = static_cast<double>(shape.height * shape.width);
  const Tensor results = output.reshape({2, shape.channels});
  for (int64_t channel = 0; channel < shape.channels; ++channel) {
    double sum = 0;
    for_each_pixel(inputs[0], channel, [&](double value, const Dims& /*place*/) { sum += value; });
    const double mean = sum / count;
    double squares = 0;
    for_each_pixel(inputs[0], channel, [&](double value, const Dims& /*place*/) {
      squares += (value - mean) * (value - mean);
    });
    put_number(results, {0, channel}, std::isfinite(mean) ? mean : NAN);
    put_number(results, {1, channel}, std::sqrt(squares / count));
  }
}

void compute(const vision::Extrema& /*op*/, Tensors inputs, const Tensor& output) {
  const int64_t channels = image_shape(inputs[0].info()).channels;
  const Tensor results = output.reshape({2, 3, channels});
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (const int which : {0, 1}) {
      std::optional<double> best;
      for_each_pixel(inputs[0], channel, [&](double value, const Dims& place) {
        if (best && !beats(value, *best, {.largest = which == 1})) return;
        best = value;
        put_number(results, {which, 0, channel}, value);
        put_number(results, {which, 1, channel}, place[1]);
        put_number(results, {which, 2, channel}, place[0]);
      });
    }
  }
}

void compute(const vision::ExtremaLocations& op, Tensors inputs, const Tensor& output) {
  const int64_t channels = image_shape(inputs[0].info()).channels;
  const Tensor extrema({DType::f32, {2, 3, channels}});
  compute(vision::Extrema{}, inputs, extrema);
  const Tensor lists = output.reshape({2, 1 + op.most, 2, channels});
  write_each(lists, {}, [](const Dims& /*index*/) { return int64_t{-1}; });
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (const int which : {0, 1}) {
      const double extreme = number_at(extrema, {which, 0, channel});
      int64_t count = 0;
      for_each_pixel(inputs[0], channel, [&](double value, const Dims& place) {
        if (value != extreme && !std::isnan(value)) return;
        if (++count > op.most) return;
        put_number(lists, {which, count, 0, channel}, place[1]);
        put_number(lists, {which, count, 1, channel}, place[0]);
      });
      put_number(lists, {which, 0, 0, channel}, count);
      put_number(lists, {which, 0, 1, channel}, std::min(count, op.most));
    }
  }
}

void compute(const vision::PyramidDown& op, Tensors inputs, const Tensor& output) {
  write(halved(picture_of(inputs[0], op.border), output.type()).values, output);
}

void compute(const vision::Preprocess& op, Tensors inputs, const Tensor& output) {
  const TensorInfo frame = image_of_frame(op.format, infos_of(inputs));
  const Picture image = op.format == vision::PixelFormat::interleaved
                            ? picture_of(inputs[0])
                            : decoded(op, inputs, image_shape(frame));
  const Preparation plan = preparation_of(op, frame);
  const auto resampled = [&](int64_t y, int64_t x, int64_t channel) {
    double sum = 0;
    for (int64_t i = 0; i < plan.rows.taps; ++i) {
      for (int64_t j = 0; j < plan.columns.taps; ++j) {
        sum += plan.rows.weights[y * plan.rows.taps + i] *
               plan.columns.weights[x * plan.columns.taps + j] *
               image(plan.rows.first[y] + i, plan.columns.first[x] + j, channel);
      }
    }
    return std::clamp(sum, 0.0, 255.0);
  };
  const ImageShape crop{op.size.height, op.size.width, image.shape.channels};
  const Picture pixels{crop, tabulate(crop, resampled), {}};
  const auto mixed = [&](int64_t y, int64_t x, int64_t k) {
    double sum = plan.shift[k];
    for (int64_t c = 0; c < crop.channels; ++c) sum += plan.mix[c][k] * pixels(y, x, c);
    return sum;
  };
  const Tensor target = view_of(output, {as_pixels(op, output.info())});
  write(tabulate({crop.height, crop.width, target.shape()[3]}, mixed), target);
}

}  // namespace tilewise::reference
