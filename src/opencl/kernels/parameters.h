// The parts that every family of kernels builds its parameters from. These files are both C++ and
// OpenCL C, so they have only 4-byte members, which both lay out alike, and no arrays of
// arrays, whose size Mesa 22 gets wrong. Sizes and strides are in elements.
#ifndef TILEWISE_PARAMETERS_H
#define TILEWISE_PARAMETERS_H

// NOLINTBEGIN(modernize-use-using)
#ifdef __cplusplus
namespace tilewise::opencl::abi {
#endif

enum {
  max_group_size = 256,
  max_tensors = 5,
  max_inner_loops = 7,
  /// The elements that a work-item of a memory-bound kernel takes, to keep as many loads in flight.
  per_item = 4,
  per_streaming_item = 8,
};

/// A GPU has no integer division, so the host works out the multiplication that stands for it.
typedef struct {
  int value;
  unsigned multiplier;
  unsigned shift;
} Divisor;

/// One number for each tensor.
typedef struct {
  int of[max_tensors];
} Offsets;

/// A nest of loops over several tensors, run as one of `count` iterations.
typedef struct {
  int count;
  int inner_loops;
  Divisor sizes[max_inner_loops];  ///< innermost first
  Offsets strides[max_inner_loops];
  int outer_strides[max_tensors];
} Loops;

/// Of an [N,C,H,W] tensor.
typedef struct {
  int image;
  int channel;
  int row;
  int pixel;
} Strides;

typedef struct {
  int y;
  int x;
} Point;

/// As Unary::Function. The host turns Relu into a clip.
enum {
  unary_identity,
  unary_clip = 2,
  unary_leaky_relu,
  unary_hard_sigmoid,
  unary_hard_swish,
  unary_sigmoid,
  unary_silu,
  unary_tanh,
  unary_gelu,
  unary_gelu_tanh,
  unary_erf,
  unary_exp,
  unary_sqrt,
  unary_reciprocal,
  unary_negate,
  unary_abs,
  unary_log,
  unary_sin,
  unary_cos,
  unary_floor,
  unary_ceil,
  unary_round,
  unary_elu,
  unary_softplus,
  unary_mish,
  unary_affine,
  unary_scaled_tanh,
  unary_softsign,
  unary_threshold,
  unary_asin,
  unary_acos,
  unary_atan,
};

/// As Binary::Function.
enum {
  binary_none = -1,
  binary_add,
  binary_subtract,
  binary_multiply,
  binary_divide,
  binary_min,
  binary_max,
  binary_power,
  binary_modulo,
  binary_remainder,
  binary_equal,
  binary_less,
  binary_less_or_equal,
  binary_bit_and,
  binary_bit_or,
  binary_bit_xor,
  binary_prelu,
};

enum { kind_bool, kind_signed, kind_unsigned, kind_float, kind_bfloat };

/// As DType.
typedef struct {
  int kind;
  int bytes;
} Type;

/// As in ops/ranking.h.
typedef struct {
  int largest;
  int nan_first;
} Ranking;

typedef struct {
  int function;
  float alpha;
  float beta;
} Activation;

#ifdef __cplusplus
}  // namespace tilewise::opencl::abi
#endif
// NOLINTEND(modernize-use-using)

#endif
