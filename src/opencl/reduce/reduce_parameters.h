// What the host tells the kernels of pooling, reduction and normalisation, by the rules of
// parameters.h.
#ifndef TILEWISE_FOLD_PARAMETERS_H
#define TILEWISE_FOLD_PARAMETERS_H

#include "opencl/kernels/parameters.h"

// NOLINTBEGIN(modernize-use-using)
#ifdef __cplusplus
namespace tilewise::opencl::abi {
#endif

/// A work-group falls into teams, each of which reduces one run of elements.
typedef struct {
  int size;         ///< a power of 2
  int interleaved;  ///< whether neighbouring work-items are in different teams
} Teams;

/// As Window.
typedef struct {
  int input;
  Divisor output;
  int taps;
  int stride;
  Divisor dilation;
  int pad_before;
  int pad_after;
} PoolAxis;

typedef struct {
  int count;
  int channels;
  Divisor channel_items;
  PoolAxis y;
  PoolAxis x;
  Strides input;
  Strides output;
  int is_average;
  int counts_pads;
  int has_quads;  ///< of channels, in both tensors, if they begin with one
} PoolParameters;

typedef struct {
  Loops starts;  ///< of the runs, in the input, the output and the centres
  Loops within;  ///< a run of the input
  Teams teams;
  Divisor runs;
  int splits;
  int split_length;
  int function;    ///< binary_add, binary_min or binary_max
  int has_centre;  ///< whether to reduce the squares of the distances from it
  float divisor;
  Type output;
} ReduceParameters;

enum { held_quads = 4 };

/// For softmax and layer_norm. Both nests are of the input, the output, the scale and the shift.
typedef struct {
  Loops starts;
  Loops within;
  Teams teams;
  float epsilon;
  int has_shift;
  int is_rms;
  int is_logarithm;
  int has_quads;  ///< each run is vectors of all four tensors, at most held_quads for a member
} RunParameters;

typedef struct {
  Loops starts;  ///< of the runs, in the input and the output
  Teams teams;
  Type element;
  int size;  ///< of a run
  int stride;
  Ranking ranking;
} BestIndexParameters;

typedef struct {
  Loops elements;  ///< the output, the input, the scale and shift, and the mean and variance
  float epsilon;
  Activation activation;
} NormalizeParameters;

/// One axis of the input, and how far the window of a LocalResponseNorm reaches along it.
typedef struct {
  int size;
  int stride;
  int before;
  int after;
} ResponseAxis;

typedef struct {
  Loops elements;  ///< the output, the input, and the indices of channel, row and column
  ResponseAxis channels;
  ResponseAxis rows;
  ResponseAxis columns;
  float factor;
  float beta;
  float bias;
} LocalResponseParameters;

#ifdef __cplusplus
}  // namespace tilewise::opencl::abi
#endif
// NOLINTEND(modernize-use-using)

#endif
