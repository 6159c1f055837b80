// What the host tells the kernels of convolution, by the rules of parameters.h.
#ifndef TILEWISE_CONVOLUTION_PARAMETERS_H
#define TILEWISE_CONVOLUTION_PARAMETERS_H

#include "opencl/kernels/parameters.h"
#include "opencl/reduce/reduce_parameters.h"

// NOLINTBEGIN(modernize-use-using)
#ifdef __cplusplus
namespace tilewise::opencl::abi {
#endif

/// What becomes of a sum before it is stored.
typedef struct {
  int has_bias;
  int has_residual;
  Activation activation;
} Epilogue;

/// A convolution is one part. A deconvolution has one for each phase of its output.
typedef struct {
  Divisor height;  ///< of its outputs
  Divisor width;
  Divisor kernel_width;
  int depth;        ///< its taps times the channels
  int first_depth;  ///< among the rows of the packed weights
  Point pad;
  Point first_output;
} Part;

typedef struct {
  int images;
  Divisor channels;  ///< of the input, in one group
  int columns;       ///< the output's channels, in one group
  int weight_stride;
  Point size;  ///< of the input
  Point stride;
  Point dilation;
  Point output_step;
  Strides input;
  Strides output;
  Strides residual;
  Divisor parts;
  Part only_part;
  Epilogue epilogue;
} Convolution;

/// The tensors of GemmParameters::batches.
enum { of_input, of_weights, of_output, of_residual, of_bias };

/// How the GEMM can read its input. A vector is four channels, or eight of float16 for tensor
/// cores, that the strides allow to be read at once. A window of one tap with no pads is just a
/// pixel.
enum { by_element, by_vector_of_window, by_vector_of_pixel };

/// Each row's sums are divided by the root of its input's variance plus epsilon.
typedef struct {
  float epsilon;
  int is_rms;
} RowNorm;

typedef struct {
  Convolution conv;
  RowNorm norm;
  Loops batches;
  Divisor column_tiles;
  Divisor row_tiles;
  Divisor splits;
  int split_depth;
  int split_stride;  ///< in the output
  int input_access;
  int output_has_quads;
  int factor_row;  ///< of scaled weights: where each part's row of factors follows the depth
} GemmParameters;

typedef struct {
  Loops elements;  ///< of_input is the partial sums
  int splits;
  int split_stride;
  Epilogue epilogue;
} SumSplitsParameters;

typedef struct {
  Convolution conv;
  Divisor all_columns;
  Divisor group_columns;
  int input_has_quads;
} DirectParameters;

typedef struct {
  Convolution conv;
  int count;
  Divisor channels;
  Divisor blocks_across;
  Divisor blocks_down;
} DepthwiseParameters;

/// The work-group of depthwise_rows.cl. No kernel has more rows of taps than it has pixels.
enum { row_pixels = 8, row_channels = 32 };

typedef struct {
  Convolution conv;
  int channels;
  Divisor channel_blocks;
  Divisor blocks_across;
} DepthwiseRowsParameters;

typedef struct {
  Convolution pointwise;  ///< its part is one region
  int input_access;
  Divisor column_tiles;
  Divisor tiles_across;
  Divisor tiles_down;
  // Of the depthwise convolution:
  int tile_height;
  Divisor tile_width;
  int stride;
  Point pad;
  Point output_size;
  Strides output;
  Epilogue epilogue;
  int hidden;  ///< the units of the squeeze, if there is one
} PointwiseDepthwiseParameters;

enum { most_hidden_units = 512, most_block_quads = 16 };

typedef struct {
  int channels;
  int hidden;
  int pixels;
  Divisor width;
  Divisor block_quads;  ///< a power of 2
  Divisor blocks;
  Divisor slices;
  int slice_pixels;
  int parts;  ///< the partial products of an image
  int teams;  ///< that add those up
  Strides input;
  Strides output;
  Epilogue of_hidden;
  Epilogue of_gates;
} SqueezeExciteParameters;

typedef struct {
  Loops batches;  ///< the source, the target and the scale
  Loops rows;     ///< the source
  Loops columns;  ///< the source
  Divisor padded_rows;
  Divisor padded_columns;
  int has_scale;
  int interleaves;  ///< each 16 columns, for tensor cores
  int factor_row;   ///< of split weights, from the first row of this part
  int half_run;     ///< likewise: the columns whose high halves lie together
} PackParameters;

typedef struct {
  PackParameters matrix;
  int centers;
  int has_norm_scale;
  int has_shift;
  int has_bias;
} PackNormalizedParameters;

/// A run of tiles, and where their transformed elements lie.
typedef struct {
  int first;
  Divisor channels;
  Divisor across;
  Divisor down;
  Loops stored;
  int element_stride;
} Tiles;

/// The most work-items in a group of the transforms, which keep a whole tile in registers.
enum { winograd_group_size = 128 };

/// The bounds of winograd/guard.h.
typedef struct {
  float least_energy;
  float most_energy;
  float least_share;
} Guard;

typedef struct {
  Tiles tiles;
  Teams teams;  ///< one for each chunk of each tile
  Divisor chunks;
  int chunk_channels;
  int stored_channels;
  Point pad;
  Point size;
  Point output_size;
  Strides input;
  Guard guard;
} WinogradInputParameters;

typedef struct {
  Convolution direct;
  Tiles tiles;
  Point tile;
  Divisor tile_outputs;
  int chunks;
  int channels;  ///< of the transformed tiles, in whole vectors
  int filter_stride;
  Divisor column_tiles;
  Divisor row_tiles;
  int pass_depth;
  // Of the direct convolution:
  int splits;
  int split_depth;
  int input_access;
} WinogradProductsParameters;

typedef struct {
  Tiles tiles;
  Point size;
  Strides output;
  Strides residual;
  Epilogue epilogue;
  int is_guarded;
} WinogradOutputParameters;

/// A work-group of fused_winograd.cl, and the input channels that it takes at a time.
enum { fused_tiles = 32, fused_columns = 32, fused_depth = 8 };

typedef struct {
  Convolution conv;
  Tiles tiles;
  Divisor column_tiles;
  int filter_stride;
  Guard guard;
} FusedWinogradParameters;

typedef struct {
  Point points;
  Point kernel_size;
  int inputs;
  int outputs;
  int padded_inputs;
  Divisor padded_outputs;
  Strides weights;
  int element_stride;
  int input_stride;
  int has_scale;
} WinogradFilterParameters;

#ifdef __cplusplus
}  // namespace tilewise::opencl::abi
#endif
// NOLINTEND(modernize-use-using)

#endif
