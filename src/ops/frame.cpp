#include "ops/frame.h"

#include <cmath>

#include "core/fail.h"

namespace tilewise {

using vision::PixelFormat;

TensorInfo image_of_frame(PixelFormat format, Infos inputs) {
  require(format <= PixelFormat::yuyv, "there is no pixel format {}", static_cast<int>(format));
  const bool has_planes = format == PixelFormat::nv12 || format == PixelFormat::nv21;
  expect_count(inputs, 1, has_planes ? 2 : 1);
  expect_one_plain_type(inputs);
  require(inputs[0].type == DType::u8, "it takes uint8, not {}", inputs[0].type);
  if (format == PixelFormat::interleaved) return inputs[0];

  const Dims& shape = inputs[0].shape;
  const bool has_pairs = shape.size() == (has_planes ? 2 : 3) && shape[1] % 2 == 0;
  if (!has_planes) {
    require(has_pairs && shape[2] == 2, "a YUYV frame must be [H,W,2] with an even W, not {}",
            shape);
  } else if (inputs.size() == 1) {
    require(has_pairs && shape[0] % 3 == 0,
            "an NV12 or NV21 frame must be [H*3/2,W] with an even H and W, not {}", shape);
    return {DType::u8, {shape[0] / 3 * 2, shape[1], 3}};
  } else {
    require(has_pairs && shape[0] % 2 == 0, "the luma must be [H,W] with an even H and W, not {}",
            shape);
    expect_shape(inputs, 1, {shape[0] / 2, shape[1] / 2, 2}, "chroma");
  }
  return {DType::u8, {shape[0], shape[1], 3}};
}

ChromaLayout chroma_layout(PixelFormat format, Infos inputs) {
  const Dims& strides = inputs.back().strides;
  if (format == PixelFormat::yuyv)
    return {strides[2], strides[2] + strides[1], 0, strides[0], 2 * strides[1]};
  const int64_t below_luma = inputs[0].shape[0] / 3 * 2 * strides[0];
  ChromaLayout layout = inputs.size() == 2 ? ChromaLayout{0, strides[2], 1, strides[0], strides[1]}
                                           : ChromaLayout{below_luma, below_luma + strides[1], 1,
                                                          strides[0], 2 * strides[1]};
  if (format == PixelFormat::nv21) std::swap(layout.u, layout.v);
  return layout;
}

YuvFactors factors_of(vision::YuvEncoding encoding) {
  // The shares of the three colours in the luma.
  const bool is_601 = encoding.matrix == vision::YuvEncoding::Matrix::bt601;
  const double red = is_601 ? 0.299 : 0.2126;
  const double blue = is_601 ? 0.114 : 0.0722;
  const double green = 1 - red - blue;
  const double chroma_gain = encoding.full_range ? 1 : 255.0 / 224;
  const double red_v = 2 * (1 - red) * chroma_gain;
  const double blue_u = 2 * (1 - blue) * chroma_gain;
  const auto fixed = [](double factor) {
    return static_cast<int32_t>(std::lround(std::ldexp(factor, YuvFactors::fractional_bits)));
  };
  return {.black = encoding.full_range ? 0 : 16,
          .luma = fixed(encoding.full_range ? 1 : 255.0 / 219),
          .red_v = fixed(red_v),
          .green_u = fixed(-blue_u * blue / green),
          .green_v = fixed(-red_v * red / green),
          .blue_u = fixed(blue_u)};
}

}  // namespace tilewise
