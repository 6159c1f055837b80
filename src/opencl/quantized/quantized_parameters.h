// What the host tells the kernels of quantised arithmetic, by the rules of parameters.h.
// ops/quantized.h has the formulas.
#ifndef TILEWISE_QUANTIZED_PARAMETERS_H
#define TILEWISE_QUANTIZED_PARAMETERS_H

#include "opencl/conv/convolution_parameters.h"

// NOLINTBEGIN(modernize-use-using)
#ifdef __cplusplus
namespace tilewise::opencl::abi {
#endif

/// Kernels see every byte as signed: a uint8 has its top bit flipped, which takes 128 off.
typedef struct {
  unsigned flip;  ///< for a word of four
  int zero;       ///< the zero point, likewise signed
} Bytes;

/// As Store.
typedef struct {
  Type type;
  int zero;
  float low;
  float high;
} Store;

/// What the GEMM and the depthwise kernel share.
typedef struct {
  Convolution conv;
  Bytes input;
  int weight_zero;
  int has_scales;
  float factor;
  Store store;
} Product;

/// A quantised Add of the product's bytes and of others, which have the output's strides.
typedef struct {
  int exists;
  Bytes bytes;
  float product_factor;
  float factor;
  Store store;
} Residual;

typedef struct {
  Product product;
  Residual residual;
  Loops batches;  ///< of_bias is for the scales too
  Divisor column_tiles;
  Divisor row_tiles;
} QuantizedGemmParameters;

typedef struct {
  Product product;
  int channels;
  Divisor words;  ///< of a pixel
} QuantizedDepthwiseParameters;

typedef struct {
  Loops columns;  ///< of all matrices, in the source and the target
  Loops rows;     ///< the source
  Divisor padded_rows;
  int row_stride;  ///< in the target
  Bytes bytes;
} QuantizedPackParameters;

typedef struct {
  int first;  ///< the position of the first output's first tap
  int stride;
  int taps;
  int dilation;
  int size;           ///< of the input
  int first_counted;  ///< an average counts the taps in a range of positions
  int counted;
  Divisor outputs;
} QuantizedPoolAxis;

typedef struct {
  int images;
  int channels;
  Divisor words;  ///< of a pixel
  QuantizedPoolAxis y;
  QuantizedPoolAxis x;
  Strides input;
  Strides output;
  int is_average;
  Bytes bytes;
  float factor;  ///< for a count of 1
  Store store;
} QuantizedPoolParameters;

enum { map_add, map_multiply, map_quantize, map_dequantize, map_dequantize_scaled, map_lookup };

typedef struct {
  Type type;
  int zero;
  float factor;
} MapInput;

typedef struct {
  Loops elements;  ///< the output, a and b
  /// Whether it is a Binary of bytes in runs of 16, of which a work-item then takes one.
  int has_vectors;
  int function;
  MapInput a;
  MapInput b;
  Store store;
} QuantizedMapParameters;

#ifdef __cplusplus
}  // namespace tilewise::opencl::abi
#endif
// NOLINTEND(modernize-use-using)

#endif
