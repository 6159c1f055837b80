#include "preprocess.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "cast.h"

namespace tilewise::cli {
namespace {

struct ImageLayout {
  bool channels_last = false;
  int64_t channels = 3;
  std::optional<int64_t> height{};
  std::optional<int64_t> width{};
};

bool counts_channels(const Extent& extent) {
  const int64_t size = extent.size.value_or(0);
  return size == 1 || size == 3;
}

bool holds_pixels(DType type) {
  return is_float(type) || type == DType::u8 || type == DType::u16 || type == DType::i32;
}

std::optional<ImageLayout> image_layout(const Port& input) {
  if (!holds_pixels(*input.type)) return std::nullopt;
  const std::vector<Extent> shape = input.shape.value_or(std::vector<Extent>(4));
  if (shape.size() != 4 || shape[0].size.value_or(1) != 1) return std::nullopt;

  const bool channels_last = !counts_channels(shape[1]) && counts_channels(shape[3]);
  const ImageLayout layout{
      .channels_last = channels_last,
      .channels = shape[channels_last ? 3 : 1].size.value_or(3),
      .height = shape[channels_last ? 1 : 2].size,
      .width = shape[channels_last ? 2 : 3].size,
  };
  if (!counts_channels(layout.channels) || layout.height == 0 || layout.width == 0) {
    return std::nullopt;
  }
  return layout;
}

/// The smallest size with the image's proportions of which `crop` is at most `fraction` each way.
Size2d covering_size(Size2d image, Size2d crop, double fraction) {
  const auto widen = [&](int64_t size) -> int64_t {
    return std::llround(static_cast<double>(size) / fraction);
  };
  const int64_t height = widen(crop.height);
  const int64_t width = widen(crop.width);
  return {std::max(height, width * image.height / image.width),
          std::max(width, height * image.width / image.height)};
}

float white_of(const Tensor& image) { return image.type() == DType::u16 ? 65535 : 255; }

/// The resizing and cropping of `op`, which must be antialiased and cubic, as float32 [H,W,3].
Tensor resample(const vision::Preprocess& op, const Tensor& image) {
  const Size2d resized = op.resized.value_or(op.size);
  const Resize resize{.size = {resized.height, resized.width, 3},
                      .mode = Resize::Mode::cubic,
                      .antialias = true,
                      .exclude_outside = true,
                      .cubic_coefficient = -0.5};
  const int64_t top = (resized.height - op.size.height) / 2;
  const int64_t left = (resized.width - op.size.width) / 2;
  return run_operator(resize, cast(image, DType::f32))
      .slice(0, top, top + op.size.height)
      .slice(1, left, left + op.size.width);
}

/// `op` in general operators, for what its own kernel would round: pixels of 16 bits, or float64.
Tensor preprocess_in_float64(const vision::Preprocess& op, const Tensor& image) {
  using enum Binary::Function;
  const auto doubles = [](const std::vector<float>& values) {
    return cast(Tensor::from<float>({std::ssize(values)}, values), DType::f64);
  };
  const float white = white_of(image);
  Tensor pixels = cast(run_operator(Clip(0, white), resample(op, image)), DType::f64);
  if (op.grey) {
    // In thousandths, so that the luma of a grey pixel is exactly that pixel.
    pixels = run_operator(MatMul{}, pixels, Tensor::from<double>({3, 1}, {299, 587, 114}));
    pixels = run_operator(Binary{divide}, pixels, doubles({1000}));
  }
  pixels = run_operator(Binary{divide}, pixels, doubles({white}));
  pixels = run_operator(Binary{subtract}, pixels, doubles(op.mean));
  pixels = run_operator(Binary{divide}, pixels, doubles(op.deviation));
  const Tensor batch = pixels.reshape({1, op.size.height, op.size.width, op.grey ? 1 : 3});
  return op.channels_last ? batch : batch.transpose({0, 3, 1, 2});
}

}  // namespace

Tensor preprocess(const Tensor& image, const Port& input, const Preprocessing& options) {
  const std::optional<ImageLayout> layout = image_layout(input);
  if (!layout) {
    throw Error(
        fmt::format("input \"{}\" is {}, but an image needs a float, uint8, uint16 or int32 "
                    "input of [1,C,H,W] or [1,H,W,C] with 1 or 3 channels",
                    input.name, to_string(input)));
  }
  const Size2d source{image.shape()[0], image.shape()[1]};
  const Size2d crop{layout->height.value_or(options.size.value_or(source.height)),
                    layout->width.value_or(options.size.value_or(source.width))};
  // An absurd size fails here, before it is used in any arithmetic.
  vision::Preprocess op{.size = crop,
                        .interpolation = vision::Interpolation::cubic,
                        .antialias = true,
                        .grey = layout->channels == 1,
                        .channels_last = layout->channels_last};
  const TensorInfo as_bytes{.type = DType::u8, .shape = image.shape()};
  if (const Validation checked = validate(op, {as_bytes}); !checked) throw Error(checked.error);

  op.resized = covering_size(source, crop, options.crop);
  const DType type = *input.type;
  if (is_float(type)) {
    op.mean.assign(options.mean.begin(), options.mean.begin() + layout->channels);
    op.deviation.assign(options.deviation.begin(), options.deviation.begin() + layout->channels);
  } else {
    op.deviation = {1 / (type == DType::u8 ? 255 : white_of(image))};
  }
  const bool is_wide = image.type() == DType::u16 || type == DType::f64;
  const Tensor values = is_wide ? preprocess_in_float64(op, image) : run_operator(op, image);
  return cast(is_float(type) ? values : run_operator(Unary{Unary::Function::round}, values), type);
}

}  // namespace tilewise::cli
