// From an image to the input of a model.
#pragma once

#include <tilewise/graph.h>
#include <tilewise/tensor.h>

#include <array>
#include <cstdint>
#include <optional>

namespace tilewise::cli {

struct Preprocessing {
  /// The height and width where the model leaves them open. By default, those of the image.
  std::optional<int64_t> size{};
  /// How much of the image's shorter side the centre crop keeps.
  double crop = 1;
  /// A float input gets `(pixel / white - mean) / deviation`, for red, green and blue. White is
  /// 255, or 65535 in an image of 16 bits.
  std::array<float, 3> mean{0, 0, 0};
  std::array<float, 3> deviation{1, 1, 1};
};

/// What most classifiers of ImageNet were validated with.
inline constexpr Preprocessing imagenet_preprocessing{
    .size = 224,
    .crop = 0.875,
    .mean = {0.485F, 0.456F, 0.406F},
    .deviation = {0.229F, 0.224F, 0.225F},
};

/// A batch of one for `input`, which must be float, uint8, uint16 or int32, and [N,C,H,W] or
/// [N,H,W,C] with 1 or 3 channels. Throws Error if it is not.
Tensor preprocess(const Tensor& image, const Port& input, const Preprocessing& options);

}  // namespace tilewise::cli
