// Operators on images, for the work before and after a network. Each comment lists the inputs and
// then the output. docs/vision.md has the formulas and the tolerances.
//
// An image is uint8 or float32, and [H,W] or [H,W,C], with sides of at most 2^24. Channels are
// treated alike and apart. A point is (x, y), and (0, 0) is the centre of the top left pixel.
#pragma once

#include <tilewise/dims.h>

#include <cstdint>
#include <optional>
#include <vector>

#pragma GCC visibility push(default)
namespace tilewise::vision {

/// What lies beyond the edges of an image.
struct Border {
  enum class Mode : uint8_t { replicate, constant };
  Mode mode = Mode::replicate;
  /// The constant, for every channel. For uint8 it must be a whole number from 0 to 255.
  float value = 0;
  bool operator==(const Border&) const = default;
};

enum class Interpolation : uint8_t { nearest, linear, cubic };

/// image, float32 matrix[2,3] or [3,3] -> the image under an affine or a perspective map. The
/// matrix takes a point of the OUTPUT to the point of the image that it shows. Where that is not
/// finite it lies outside, and NaN lies before the first pixel.
struct Warp {
  /// Of the output: by default that of the image.
  std::optional<Size2d> size{};
  /// Nearest or linear.
  Interpolation interpolation = Interpolation::linear;
  Border border{};
  bool operator==(const Warp&) const = default;
};

/// The pixels that a filter looks at. The pixel itself is at (size.width / 2, size.height / 2).
struct Neighborhood {
  /// Each side is from 1 to 255.
  Size2d size{3, 3};
  /// Row by row, the cells that count. Leave it empty for all of them.
  std::vector<bool> mask{};

  /// These throw Error unless the side is odd, and from 1 to 255.
  static Neighborhood cross(int64_t side);
  static Neighborhood disk(int64_t side);
  bool operator==(const Neighborhood&) const = default;
};

/// image -> a function of each pixel's neighbourhood.
struct NonlinearFilter {
  enum class Function : uint8_t {
    median,  ///< of an even count, the greater of the middle two; these three propagate NaN
    min,
    max,
    /// Suppresses non-maxima: the pixel if it is at least as great as all of them, and else 0.
    keep_maxima,
  };
  Function function = Function::median;
  Neighborhood neighborhood{};
  Border border{};
  bool operator==(const NonlinearFilter&) const = default;
};

/// image -> [2,H,W] or [2,H,W,C]: the 3x3 derivatives along x and then y, as int16 for uint8.
struct Gradient {
  enum class Filter : uint8_t {
    sobel,   ///< smooths by 1 2 1, so a slope of 1 gives 8
    scharr,  ///< smooths by 3 10 3, so a slope of 1 gives 32
  };
  Filter filter = Filter::sobel;
  Border border{};
  bool operator==(const Gradient&) const = default;
};

/// dx, dy -> float32. They are int16 or float32 images of one shape.
struct Polar {
  enum class Function : uint8_t {
    magnitude,
    phase,  ///< in radians from 0 to 2 pi, from the x axis towards the y axis; 0 if both are 0
  };
  Function function = Function::magnitude;
  bool operator==(const Polar&) const = default;
};

/// image -> float32 [2] or [2,C]. Both are NaN for a channel with a pixel that is not finite.
struct MeanAndDeviation {
  bool operator==(const MeanAndDeviation&) const = default;
};

/// image -> float32 [2,3] or [2,3,C]: (value, x, y) of the minimum, and then of the maximum. Of
/// equal pixels it is the first in row order, and a NaN is both.
struct Extrema {
  bool operator==(const Extrema&) const = default;
};

/// image -> int64 [2,1+most,2] or [2,1+most,2,C]: the pixels that equal the minimum, and then the
/// maximum, of Extrema. Each list begins with (how many there are, how many are listed). Then come
/// their (x, y) in row order, and then -1.
struct ExtremaLocations {
  /// With 0, it only counts.
  int64_t most = 0;
  bool operator==(const ExtremaLocations&) const = default;
};

/// image -> the next level of its Gaussian pyramid: blurred by 1 4 6 4 1 each way, and then every
/// other row and column, from the first.
struct PyramidDown {
  Border border{};
  bool operator==(const PyramidDown&) const = default;
};

/// previous image, next image, float32 points[N,2] -> [N,2]: where each point has moved to, by the
/// pyramidal method of Lucas and Kanade. It is NaN for a point that is lost: one that starts or
/// ends outside the image, or has too little texture around it.
struct OpticalFlow {
  /// The side of the square that is matched: odd, and from 3 to 255.
  int64_t window = 21;
  /// With the image itself. Those that would be no larger than the window are left out.
  int64_t levels = 4;
  /// A level ends after this many steps, at most 1000, or one that is shorter than `epsilon`
  /// pixels.
  int64_t iterations = 30;
  float epsilon = 0.01F;
  /// The least texture: the window's mean squared slope in its flattest direction, where uint8
  /// pixels count as 0 to 1.
  float min_eigenvalue = 1e-6F;
  bool operator==(const OpticalFlow&) const = default;
};

/// How a frame of H x W pixels lies in uint8 tensors. Where pixels share their chroma, W is even.
enum class PixelFormat : uint8_t {
  interleaved,  ///< an image of 1 to 4 channels
  /// luma[H,W] and chroma[H/2,W/2,2], which is U and V, for an even H. Or one tensor [H*3/2,W],
  /// with the rows of chroma below those of luma.
  nv12,
  nv21,  ///< the same, with V before U
  yuyv,  ///< [H,W,2]: Y, and then U in the even columns and V in the odd ones
};

/// What Y, U and V mean. The default is OpenCV's.
struct YuvEncoding {
  enum class Matrix : uint8_t { bt601, bt709 };
  Matrix matrix = Matrix::bt601;
  /// Whether Y runs from 0 to 255, as in JPEG, and not from 16 to 235, as in video.
  bool full_range = false;
  bool operator==(const YuvEncoding&) const = default;
};

/// uint8 frame, [chroma] -> float32 [1,K,size.height,size.width]: the input of a network. A YUV
/// frame stands for the uint8 image of red, green and blue that it decodes to.
struct Preprocess {
  Size2d size{};
  /// The image is resized to this, by default `size`, and the middle `size` of that is kept.
  std::optional<Size2d> resized{};
  Interpolation interpolation = Interpolation::linear;
  /// Widens the linear or cubic filter where the image shrinks, as Pillow does and OpenCV does not.
  bool antialias = false;
  /// Up to four of the image's channels, by default all in order. {2, 1, 0} turns BGR into RGB.
  std::vector<int> channels{};
  /// Takes those as red, green and blue, and gives their luma alone.
  bool grey = false;
  /// The output is (pixel / 255 - mean) / deviation. Each has one number, or K.
  std::vector<float> mean{0};
  std::vector<float> deviation{1};
  /// Gives [1,size.height,size.width,K].
  bool channels_last = false;
  PixelFormat format = PixelFormat::interleaved;
  YuvEncoding encoding{};
  bool operator==(const Preprocess&) const = default;
};

}  // namespace tilewise::vision
#pragma GCC visibility pop
