// What the host tells the kernels of fixed-point arithmetic, by the rules of parameters.h.
#ifndef TILEWISE_FIXED_POINT_PARAMETERS_H
#define TILEWISE_FIXED_POINT_PARAMETERS_H

#include "opencl/kernels/parameters.h"

// NOLINTBEGIN(modernize-use-using)
#ifdef __cplusplus
namespace tilewise::opencl::abi {
#endif

/// As ScaledMultiply::Rounding.
enum { round_half_even, round_half_up, round_toward_zero };

/// As in ops/fixed_point.h.
typedef struct {
  int multiplier;
  int divisor;
  int shift;
  int rounding;
  int saturates;
  int low;
  int high;
} Rescaling;

typedef struct {
  Loops elements;  ///< the output, a and b
  Type output;
  Type a;
  Type b;
  Rescaling rescaling;
} ScaledMultiplyParameters;

typedef struct {
  int input;
  int taps;
  Divisor stride;
  int dilation;
  int pad_before;
  int input_stride;
  int weight_stride;
} FixedPointAxis;

typedef struct {
  Loops elements;  ///< the output, the input's image, and the indices of channel, row and column
  FixedPointAxis y;
  FixedPointAxis x;
  int is_transposed;
  int group_inputs;
  Divisor group_outputs;
  int channel_stride;  ///< of the input. The next three are of the weights
  int group_stride;
  int input_stride;
  int output_stride;
  int has_bias;
  Type bias;
  int bias_stride;
  int bias_shift;
  Rescaling rescaling;
} FixedPointConvParameters;

#ifdef __cplusplus
}  // namespace tilewise::opencl::abi
#endif
// NOLINTEND(modernize-use-using)

#endif
