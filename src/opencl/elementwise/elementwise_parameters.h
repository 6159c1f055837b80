// What the host tells the kernels of the elementwise operators, by the rules of parameters.h.
#ifndef TILEWISE_ELEMENTWISE_PARAMETERS_H
#define TILEWISE_ELEMENTWISE_PARAMETERS_H

#include "opencl/kernels/parameters.h"

// NOLINTBEGIN(modernize-use-using)
#ifdef __cplusplus
namespace tilewise::opencl::abi {
#endif

/// Of one chain.
enum { max_stages = 3 };

typedef struct {
  int function;
  int operand_comes_first;
  Activation activation;
} Stage;

typedef struct {
  Loops elements;  ///< the output, the input, and each stage's operand
  /// Whether each four elements are a vector of the output, and a vector or one number of each
  /// other tensor, if the tensors begin with vectors.
  int has_quads;
  int steps[max_tensors];  ///< within such four
  int stage_count;
  Stage stages[max_stages];
} ElementwiseParameters;

/// What the typed kernel does besides the binary functions.
enum { typed_where = binary_prelu + 1, typed_cast, typed_clip, typed_negate, typed_abs };

typedef struct {
  Loops elements;  ///< the output, and each operand
  int function;
  Type input;
  Type output;
} TypedParameters;

#ifdef __cplusplus
}  // namespace tilewise::opencl::abi
#endif
// NOLINTEND(modernize-use-using)

#endif
