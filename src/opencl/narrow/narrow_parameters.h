// What the host tells the kernels of narrow weights, by the rules of parameters.h.
//
// The packed codes of a matrix lie in panels of 16 columns. A panel is a list of steps, each 8
// deep. A step is bits / 4 lines, which have a word for each column, with its codes from the low
// bits up. The scales and zero points lie as [panel][block][column]. Zeros fill up the depth and
// the columns.
#ifndef TILEWISE_NARROW_PARAMETERS_H
#define TILEWISE_NARROW_PARAMETERS_H

#include "opencl/conv/convolution_parameters.h"

// NOLINTBEGIN(modernize-use-using)
#ifdef __cplusplus
namespace tilewise::opencl::abi {
#endif

enum { panel_columns = 16, panel_quads = panel_columns / 4, step_depth = 8 };

/// As WeightFormat and ZeroPoints.
enum { format_u4, format_u8, format_f16, format_bf16 };
enum { zero_points_uniform, zero_points_bytes, zero_points_floats };

typedef struct {
  int format;
  int zero_points;
  float zero_point;  ///< if it is uniform
  int depth;
  int columns;
  int steps;
  int blocks;
  Divisor steps_per_block;
} NarrowMatrix;

/// The tensors of NarrowProductParameters::rows.
enum { row_of_input, row_of_output, row_of_residual };

typedef struct {
  NarrowMatrix matrix;
  Loops rows;
  Divisor row_tiles;
  Divisor slices;  ///< the work-items that share the depth of four columns
  int input_has_quads;
  int output_stride;  ///< between columns
  int residual_stride;
  Epilogue epilogue;
} NarrowProductParameters;

typedef struct {
  NarrowMatrix matrix;
  int first_quad;
  Divisor quads;  ///< in a row of the target
  int target_steps;
} ExpandParameters;

typedef struct {
  int count;  ///< of the numbers to find the range of
  int depth;
  Divisor row_words;
  int words;
} DynamicInputParameters;

/// How one axis of a DequantizeBlocks moves the output, the codes, the scales and the zero points.
typedef struct {
  Divisor size;
  Divisor block_size;
  int strides[4];
} BlockedAxis;

typedef struct {
  BlockedAxis last;
  BlockedAxis blocked;  ///< of size 1 if the blocks lie along the last axis
  Loops others;
  int bits;
  int has_packed_zero_points;
  Type codes;
  Type scales;
  Type zero_points;
} DequantizeBlocksParameters;

#ifdef __cplusplus
}  // namespace tilewise::opencl::abi
#endif
// NOLINTEND(modernize-use-using)

#endif
