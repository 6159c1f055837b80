#include "ops/vision.h"

#include <cmath>

#include "core/fail.h"
#include "core/strides.h"
#include "ops/frame.h"
#include "ops/infer.h"

namespace tilewise {
namespace {

using vision::Interpolation;

/// Up to here a float holds every coordinate.
constexpr int64_t longest_image_side = 1 << 24;
constexpr int64_t longest_window_side = 255;

void expect_sides(Size2d size, int64_t shortest, int64_t longest, const char* role) {
  require(
      std::min(size.height, size.width) >= shortest && std::max(size.height, size.width) <= longest,
      "the {} is {} x {}, but its sides must be from {} to {}", role, size.height, size.width,
      shortest, longest);
}

void expect_odd_side(int64_t side, int64_t shortest, const char* role) {
  require(side >= shortest && side <= longest_window_side && side % 2 == 1,
          "the {} must be odd, and from {} to {}, not {}", role, shortest, longest_window_side,
          side);
}

/// `integer` is the type that it may have besides float32.
void expect_image(const TensorInfo& image, DType integer = DType::u8) {
  require(image.type == integer || image.type == DType::f32, "it takes {} or float32, not {}",
          integer, image.type);
  expect_one_plain_type({&image, 1});
  require(image.rank() == 2 || image.rank() == 3, "an image must be [H,W] or [H,W,C], not {}",
          image.shape);
  expect_sides({image.shape[0], image.shape[1]}, 0, longest_image_side, "image");
}

void expect_some_pixels(const TensorInfo& image) {
  require(image.shape[0] > 0 && image.shape[1] > 0, "the image {} has no pixels", image.shape);
}

void expect_border(const vision::Border& border, const TensorInfo& image) {
  const float value = border.value;
  require(image.type != DType::u8 || (value >= 0 && value <= 255 && value == std::floor(value)),
          "the border's value for uint8 must be a whole number from 0 to 255, not {}", value);
}

TensorInfo sole_image(Infos inputs, const vision::Border& border = {}) {
  expect_count(inputs, 1, 1);
  expect_image(inputs[0]);
  expect_border(border, inputs[0]);
  return inputs[0];
}

void expect_pair_of_images(Infos inputs, DType integer) {
  expect_image(inputs[0], integer);
  expect_one_plain_type(inputs.first(2));
  expect_shape(inputs, 1, inputs[0].shape, "second image");
}

/// That shape, and then the image's axis of channels if it has one.
TensorInfo statistics_of(Infos inputs, Dims shape) {
  const TensorInfo image = sole_image(inputs);
  expect_some_pixels(image);
  if (image.rank() == 3) shape.push_back(image.shape[2]);
  return {DType::f32, shape};
}

/// Each row reaches `reach(distance from the middle row)` cells to either side.
template <typename Reach>
vision::Neighborhood symmetric_neighborhood(int64_t side, const Reach& reach) {
  expect_odd_side(side, 1, "side of a cross or a disk");
  vision::Neighborhood result{{side, side}};
  for (int64_t y = -side / 2; y <= side / 2; ++y) {
    for (int64_t x = -side / 2; x <= side / 2; ++x) result.mask.push_back(std::abs(x) <= reach(y));
  }
  return result;
}

/// The filters are Pillow's with antialiasing, and OpenCV's without.
Resize resize_of(const vision::Preprocess& op) {
  const Size2d resized = op.resized.value_or(op.size);
  const bool antialias = op.antialias && op.interpolation != Interpolation::nearest;
  return {.size = {resized.height, resized.width},
          .mode = op.interpolation == Interpolation::nearest  ? Resize::Mode::nearest
                  : op.interpolation == Interpolation::linear ? Resize::Mode::linear
                                                              : Resize::Mode::cubic,
          .rounding = Resize::Rounding::half_up,
          .antialias = antialias,
          .exclude_outside = antialias,
          .cubic_coefficient = antialias ? -0.5 : -0.75};
}

Range crop_of(const vision::Preprocess& op, int64_t Size2d::*side) {
  const int64_t margin = (op.resized.value_or(op.size).*side - op.size.*side) / 2;
  return {margin, margin + op.size.*side};
}

std::vector<int> chosen_channels(const vision::Preprocess& op, const TensorInfo& image) {
  std::vector<int> all{0, 1, 2, 3};
  all.resize(image_shape(image).channels);
  return op.channels.empty() ? all : op.channels;
}

/// Returns how many the output has.
int64_t check_channels(const vision::Preprocess& op, const TensorInfo& image) {
  const int64_t given = image_shape(image).channels;
  require(given >= 1 && given <= Preparation::most_channels,
          "the image must have 1 to 4 channels, not {}", given);
  const std::vector<int> chosen = chosen_channels(op, image);
  require(chosen.size() <= Preparation::most_channels, "it picks up to 4 channels, not {}",
          chosen.size());
  for (const int channel : chosen) {
    require(channel >= 0 && channel < given, "the image {} has no channel {}", image.shape,
            channel);
  }
  require(!op.grey || chosen.size() == 3, "grey is made of 3 channels, not {}", chosen.size());
  return op.grey ? 1 : std::ssize(chosen);
}

void expect_per_channel(const std::vector<float>& values, int64_t channels, const char* role) {
  require(values.size() == 1 || std::ssize(values) == channels,
          "the {} must be one number, or one for each of {} channels, not {}", role, channels,
          values.size());
  for (const float value : values) {
    require(std::isfinite(value), "the {} must be finite, not {}", role, value);
  }
}

}  // namespace

vision::Neighborhood vision::Neighborhood::cross(int64_t side) {
  return symmetric_neighborhood(side, [&](int64_t y) { return y == 0 ? side : 0; });
}

vision::Neighborhood vision::Neighborhood::disk(int64_t side) {
  const int64_t radius = side / 2;
  return symmetric_neighborhood(
      side, [&](int64_t y) { return std::llround(std::sqrt(radius * radius - y * y)); });
}

std::vector<Cell> cells_of(const vision::Neighborhood& neighborhood) {
  const auto& [size, mask] = neighborhood;
  std::vector<Cell> cells;
  for (int32_t y = 0; y < size.height; ++y) {
    for (int32_t x = 0; x < size.width; ++x) {
      if (mask.empty() || mask[y * size.width + x]) cells.push_back({y, x});
    }
  }
  return cells;
}

Preparation preparation_of(const vision::Preprocess& op, const TensorInfo& image) {
  constexpr std::array luma{0.299, 0.587, 0.114};  // ITU-R BT.601
  const Dims plane{image.shape[0], image.shape[1]};
  Preparation result{resize_part(resize_of(op), plane, 0, crop_of(op, &Size2d::height)),
                     resize_part(resize_of(op), plane, 1, crop_of(op, &Size2d::width))};
  const std::vector<int> chosen = chosen_channels(op, image);
  for (size_t i = 0; i < chosen.size(); ++i) {
    const size_t k = op.grey ? 0 : i;
    const double deviation = op.deviation[k % op.deviation.size()];
    result.mix[chosen[i]][k] += static_cast<float>((op.grey ? luma[i] : 1) / 255 / deviation);
    result.shift[k] = static_cast<float>(-op.mean[k % op.mean.size()] / deviation);
  }
  return result;
}

TensorInfo as_pixels(const vision::Preprocess& op, const TensorInfo& output) {
  return op.channels_last ? output : transposed(output, {0, 2, 3, 1});
}

TensorInfo output_of(const vision::Warp& op, Infos inputs) {
  expect_count(inputs, 2, 2);
  TensorInfo output = sole_image(inputs.first(1), op.border);
  const TensorInfo& matrix = inputs[1];
  require(matrix.type == DType::f32 && (matrix.shape == Dims{2, 3} || matrix.shape == Dims{3, 3}),
          "the matrix must be float32[2,3] or float32[3,3], not {}", matrix);
  require(op.interpolation != Interpolation::cubic, "the interpolation must be nearest or linear");
  if (op.size) {
    expect_sides(*op.size, 0, longest_image_side, "size");
    output.shape[0] = op.size->height;
    output.shape[1] = op.size->width;
  }
  if (output.elements() > 0) expect_some_pixels(inputs[0]);
  return output;
}

TensorInfo output_of(const vision::NonlinearFilter& op, Infos inputs) {
  const auto& [size, mask] = op.neighborhood;
  expect_sides(size, 1, longest_window_side, "neighbourhood");
  if (!mask.empty()) {
    require(std::ssize(mask) == size.height * size.width, "the mask has {} cells, not {} x {}",
            mask.size(), size.height, size.width);
    require(std::find(mask.begin(), mask.end(), true) != mask.end(), "the mask has no cell set");
  }
  return sole_image(inputs, op.border);
}

TensorInfo output_of(const vision::Gradient& op, Infos inputs) {
  TensorInfo output = sole_image(inputs, op.border);
  output.shape.insert(0, 2);
  return {output.type == DType::u8 ? DType::i16 : DType::f32, output.shape};
}

TensorInfo output_of(const vision::Polar& /*op*/, Infos inputs) {
  expect_count(inputs, 2, 2);
  expect_pair_of_images(inputs, DType::i16);
  return {DType::f32, inputs[0].shape};
}

TensorInfo output_of(const vision::MeanAndDeviation& /*op*/, Infos inputs) {
  return statistics_of(inputs, {2});
}

TensorInfo output_of(const vision::Extrema& /*op*/, Infos inputs) {
  return statistics_of(inputs, {2, 3});
}

TensorInfo output_of(const vision::ExtremaLocations& op, Infos inputs) {
  require(op.most >= 0, "it cannot list {} locations", op.most);
  return {DType::i64, statistics_of(inputs, {2, checked_add(op.most, 1), 2}).shape};
}

TensorInfo output_of(const vision::PyramidDown& op, Infos inputs) {
  TensorInfo output = sole_image(inputs, op.border);
  const ImageShape half = image_shape(output).halved();
  output.shape[0] = half.height;
  output.shape[1] = half.width;
  return output;
}

TensorInfo output_of(const vision::OpticalFlow& op, Infos inputs) {
  constexpr int64_t most_iterations = 1000;
  expect_count(inputs, 3, 3);
  expect_pair_of_images(inputs, DType::u8);
  const TensorInfo& points = inputs[2];
  require(points.type == DType::f32 && points.rank() == 2 && points.shape[1] == 2,
          "the points must be float32[N,2], not {}", points);
  require(points.elements() == 0 || inputs[0].elements() > 0, "the images {} are empty",
          inputs[0].shape);
  expect_odd_side(op.window, 3, "window");
  require(op.levels >= 1, "it needs at least 1 level, not {}", op.levels);
  require(op.iterations >= 1 && op.iterations <= most_iterations,
          "the iterations must be from 1 to {}, not {}", most_iterations, op.iterations);
  require(op.epsilon >= 0 && op.min_eigenvalue >= 0,
          "epsilon and min_eigenvalue must be at least 0, not {} and {}", op.epsilon,
          op.min_eigenvalue);
  return points;
}

TensorInfo output_of(const vision::Preprocess& op, Infos inputs) {
  const TensorInfo image = image_of_frame(op.format, inputs);
  expect_image(image);
  expect_some_pixels(image);
  expect_sides(op.size, 1, longest_image_side, "size");
  const Size2d resized = op.resized.value_or(op.size);
  require(resized.height >= op.size.height && resized.width >= op.size.width,
          "it cannot crop {} x {} from a resized image of {} x {}", op.size.height, op.size.width,
          resized.height, resized.width);
  expect_sides(resized, 1, int64_t{1} << 48, "resized image");
  const Dims plane{image.shape[0], image.shape[1]};
  expect_part_fits(resize_of(op), plane, 0, crop_of(op, &Size2d::height));
  expect_part_fits(resize_of(op), plane, 1, crop_of(op, &Size2d::width));

  const int64_t channels = check_channels(op, image);
  expect_per_channel(op.mean, channels, "mean");
  expect_per_channel(op.deviation, channels, "deviation");
  require(std::find(op.deviation.begin(), op.deviation.end(), 0) == op.deviation.end(),
          "the deviation must not be 0");
  Dims shape{1, op.size.height, op.size.width};
  shape.insert(op.channels_last ? 3 : 1, channels);
  return {DType::f32, shape};
}

}  // namespace tilewise
