// What the host tells the kernels that resize and sample, by the rules of parameters.h.
#ifndef TILEWISE_SAMPLING_PARAMETERS_H
#define TILEWISE_SAMPLING_PARAMETERS_H

#include "opencl/kernels/parameters.h"

// NOLINTBEGIN(modernize-use-using)
#ifdef __cplusplus
namespace tilewise::opencl::abi {
#endif

typedef struct {
  int taps;
  int input_stride;
  int firsts;  ///< where its part of each table begins
  int weights;
} ResizeAxis;

typedef struct {
  Loops elements;  ///< the output, the input, and the index along each resized axis
  ResizeAxis outer;
  ResizeAxis inner;
  float outside_value;
} ResizeParameters;

/// As GridSample::Border.
enum { border_zeros, border_edge, border_reflect };

typedef struct {
  Loops elements;  ///< the output, the input's plane, and the grid's point
  Point size;      ///< of that plane
  Point strides;
  int coordinate_stride;
  int is_nearest;
  int border;
  int align_corners;
} GridSampleParameters;

/// What RoiAlign and CropAndResize have in common.
typedef struct {
  Loops elements;  ///< the output, the input's channel, and the indices of box, row and column
  Point size;      ///< of the input's planes
  Point strides;
  int images;
  int image_stride;
  Point box_strides;
  Type index;
  int index_stride;
  Point cells;
} BoxCells;

typedef struct {
  BoxCells boxes;
  int samples;
  float scale;
  int half_pixel;
  int is_average;
} RoiAlignParameters;

typedef struct {
  BoxCells boxes;
  Type element;
  int is_nearest;
  float outside_value;
} CropAndResizeParameters;

#ifdef __cplusplus
}  // namespace tilewise::opencl::abi
#endif
// NOLINTEND(modernize-use-using)

#endif
