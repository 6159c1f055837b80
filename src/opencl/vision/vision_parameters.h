// What the host tells the kernels of the image operators, under the rules of parameters.h.
#ifndef TILEWISE_VISION_PARAMETERS_H
#define TILEWISE_VISION_PARAMETERS_H

#include "opencl/kernels/parameters.h"

// NOLINTBEGIN(modernize-use-using)
#ifdef __cplusplus
namespace tilewise::opencl::abi {
#endif

enum {
  /// The floats of local memory that hold a window of optical flow, and a pixel all round it.
  flow_patch_size = 3584,
  flow_group_size = 64,
};

typedef struct {
  int height;
  Divisor width;
  Divisor channels;
  int row_stride;
  int pixel_stride;
  int channel_stride;
  int bytes;  ///< 1 for uint8, 2 for int16, and 4 for float32
  int has_constant_border;
  float border_value;
} Image;

typedef struct {
  Image input;
  Image output;
  Point matrix_strides;
  int is_perspective;
  int is_linear;
} WarpParameters;

/// As vision::NonlinearFilter::Function.
enum { filter_median, filter_min, filter_max, filter_keep_maxima };

typedef struct {
  Image input;
  Image output;
  int function;
  int cells;
  Point centre;
} FilterParameters;

typedef struct {
  Image input;
  Image output;
  int dy_offset;
  float side;
  float middle;
} GradientParameters;

typedef struct {
  Image dx;
  Image dy;
  Image output;
  int is_phase;
} PolarParameters;

typedef struct {
  Image input;
  Image output;
} PyramidParameters;

/// Of some pixels of one channel.
typedef struct {
  int count;
  float mean;
  float mean_rest;  ///< what rounding took off it, which the deviation needs far from 0
  float squared_deviations;
  float extremes[2];
  int places[2];  ///< counted in row order
} Summary;

typedef struct {
  Image input;
  int parts;  ///< of each channel
  int is_last_pass;
  int wants_extrema;
} StatisticsParameters;

typedef struct {
  Image input;
  int most;
  Divisor spans;  ///< of each list
  int span;       ///< in pixels
  int is_last_pass;
} LocationsParameters;

typedef struct {
  Image previous;
  Image next;
  int level;
  int is_coarsest;
  int window;
  int iterations;
  float epsilon;
  float least_texture;
} FlowParameters;

enum { yuv_fractional_bits = 20 };

/// The ChromaLayout and the YuvFactors of ops/frame.h.
typedef struct {
  int u;
  int v;
  int row_shift;
  int row_stride;
  int pair_stride;
  int black;
  int luma;
  int red_v;
  int green_u;
  int green_v;
  int blue_u;
} YuvFrame;

typedef struct {
  Image input;  ///< or the luma
  Image output;
  int is_yuv;
  YuvFrame yuv;
  Point taps;
  float mix[4 * 4];
  float shift[4];
} PreprocessParameters;

#ifdef __cplusplus
}  // namespace tilewise::opencl::abi
#endif
// NOLINTEND(modernize-use-using)

#endif
