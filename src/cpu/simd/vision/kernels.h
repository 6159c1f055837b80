// The microkernels of the image operators: a second table for each instruction set, under the rules
// of cpu/simd/kernels.h. Pixels are uint8_t or float, and the channels of a row are interleaved.
#pragma once

#include <tilewise/vision.h>

#include <cstdint>
#include <type_traits>

#include "ops/frame.h"

namespace tilewise::cpu {

/// A row that is said to be *loose* has this many elements after its end, which kernels may read
/// and, if the row is theirs to write, overwrite.
inline constexpr int64_t loose_elements = 128;

template <typename T>
using SlopeOf = std::conditional_t<std::is_same_v<T, float>, float, int16_t>;
/// It holds 256 times a pixel.
template <typename T>
using BlurOf = std::conditional_t<std::is_same_v<T, float>, float, uint16_t>;

/// Output i is a function of element i of all the taps, which are loose.
template <typename T>
struct FilterRow {
  const T* const* taps = nullptr;
  int64_t tap_count = 0;
  T* output = nullptr;
  int64_t count = 0;
  /// A loose row. For the median it has `loose_elements` for each tap instead.
  T* scratch = nullptr;
  const T* upcoming = nullptr;  ///< a row to fetch into the cache meanwhile
};

/// Smaller squares are no quicker with a pass for their columns.
inline constexpr int square_side = 5;

/// The medians of squares of that side.
template <typename T>
struct SquareRow {
  const T* rows[square_side]{};  ///< loose, and with their borders
  int64_t channels = 1;
  T* output = nullptr;
  int64_t count = 0;
  T* sorted = nullptr;  ///< scratch for as many such rows, `pitch` apart
  int64_t pitch = 0;
  const T* upcoming = nullptr;  ///< as in FilterRow
};

/// The median of a large box of bytes, in a time that does not depend on its size.
struct SlidingMedian {
  /// For each element of a row with its border, and each byte, how many of the window's column are
  /// at most that byte. `entering` is added to them, and `leaving` is taken away after use.
  uint8_t* columns = nullptr;
  const uint8_t* entering = nullptr;
  const uint8_t* leaving = nullptr;  ///< null while the window fills, and then there is no output
  Size2d box{};
  int64_t channels = 1;
  int64_t width = 0;
  uint8_t* output = nullptr;
};

template <typename T>
struct GradientRow {
  const T* rows[3]{};  ///< loose, and each from the pixel before the first
  int64_t channels = 1;
  int side = 1;  ///< as in Smoothing
  int middle = 2;
  SlopeOf<T>* dx = nullptr;
  SlopeOf<T>* dy = nullptr;
  int64_t count = 0;
  const T* upcoming = nullptr;  ///< as in FilterRow
};

template <typename T>
struct PyramidRow {
  const T* rows[7]{};  ///< five to blur, and the next two, to fetch into the cache meanwhile
  int64_t channels = 1;
  int64_t width = 0;  ///< of the input
  vision::Border border{};
  T* output = nullptr;
  /// Scratch, as is the next: loose, and four pixels wider than the input.
  BlurOf<T>* columns = nullptr;
  T* blurred = nullptr;
};

template <typename T>
struct WarpRow {
  const T* image = nullptr;
  int64_t stride = 0;
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 1;
  const float* matrix = nullptr;
  bool is_perspective = false;
  bool is_linear = true;
  vision::Border border{};
  int64_t y = 0;
  T* output = nullptr;
  int64_t output_width = 0;
  /// From a pixel of the image to one that a later row is likely to need.
  int64_t ahead = 0;
};

/// Output i is the sum over t of weights[t] * source[offsets[t] + i], for each of several rows.
template <typename T>
struct WeightedRows {
  const T* source = nullptr;
  int64_t source_stride = 0;
  const int64_t* offsets = nullptr;
  const float* weights = nullptr;
  int64_t taps = 0;
  float* output = nullptr;
  int64_t output_stride = 0;
  int64_t rows = 1;
  int64_t count = 0;
};

/// The sum of the squares of this many bytes fits in 32 bits.
inline constexpr int64_t most_band_pixels = 1 << 16;

/// Rows to be summed up in two numbers for each channel.
template <typename T>
struct Band {
  const T* first = nullptr;
  int64_t stride = 0;
  int64_t rows = 0;
  int64_t count = 0;  ///< the elements of a row
  int64_t channels = 1;
  const T* origin = nullptr;  ///< a pixel that the moments of floats are taken about
};

struct TwoNumbers {
  double first;
  double second;
};

/// Pairs of YUV pixels, to be decoded to four bytes each: red, green, blue and 0.
struct YuvRow {
  vision::PixelFormat format = vision::PixelFormat::nv12;
  YuvFactors factors{};
  const uint8_t* luma = nullptr;    ///< for YUYV, with the chroma in between
  const uint8_t* chroma = nullptr;  ///< whichever of U and V comes first
  int64_t pairs = 0;
  uint32_t* output = nullptr;  ///< loose
};

/// The horizontal half of a Preprocess: see Preparation.
struct PreparedRow {
  const float* source = nullptr;  ///< finite for four elements past its end
  int64_t channels = 1;
  const int64_t* firsts = nullptr;  ///< in elements
  const float* weights = nullptr;
  int64_t taps = 0;
  const float* mix = nullptr;
  const float* shift = nullptr;
  float* output = nullptr;
  int64_t width = 0;
  int64_t outputs = 1;
  int64_t pixel_stride = 0;
  int64_t channel_stride = 0;
  float* scratch = nullptr;  ///< loose, with four floats for each output pixel
};

template <typename T>
struct PixelKernels {
  /// Returns whether it copied a NaN. The next four give anything where a tap is one.
  bool (*copy)(const T* source, T* target, int64_t count);
  void (*median)(const FilterRow<T>&);
  void (*square_median)(const SquareRow<T>&);
  void (*min)(const FilterRow<T>&);
  void (*max)(const FilterRow<T>&);
  /// The first tap where it is at least the second, and else 0.
  void (*keep_maxima)(const FilterRow<T>&);
  void (*gradient)(const GradientRow<T>&);
  void (*magnitude)(const SlopeOf<T>* dx, const SlopeOf<T>* dy, float* output, int64_t count);
  void (*phase)(const SlopeOf<T>* dx, const SlopeOf<T>* dy, float* output, int64_t count);
  void (*pyramid)(const PyramidRow<T>&);
  void (*warp)(const WarpRow<T>&);
  void (*weigh)(const WeightedRows<T>&);
  /// The sum, and the sum of squares.
  void (*moments)(const Band<T>&, TwoNumbers* channels);
  /// The minimum and the maximum, which propagate NaN.
  void (*extrema)(const Band<T>&, TwoNumbers* channels);
};

struct VisionKernels {
  PixelKernels<uint8_t> bytes;
  PixelKernels<float> floats;
  void (*slide_median)(const SlidingMedian&);
  /// Makes the output NaN wherever the tap is.
  void (*spread_nan)(const float* tap, float* output, int64_t count);
  void (*decode_yuv)(const YuvRow&);
  void (*prepare)(const PreparedRow&);
  /// The sums of (values - base) * dx, and of (values - base) * dy.
  TwoNumbers (*project)(const float* values, const float* base, const float* dx, const float* dy,
                        int64_t count);
};

}  // namespace tilewise::cpu
