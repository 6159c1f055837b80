// The numbers of fixed-point arithmetic, shared by all that implement it.
//
// Each operator works out an exact integer, which a Rescaling then turns into the element. The
// integers stay below 2^53, so a back end may hold them in int64 or in doubles.
#pragma once

#include <tilewise/operators.h>

#include "ops/infer.h"
#include "ops/rescaling.h"
#include "ops/window.h"

namespace tilewise {

/// For the product of the stored integers.
Rescaling rescaling_of(const ScaledMultiply& op, const TensorInfo& a, const TensorInfo& b,
                       const TensorInfo& output);

/// Whether a quantised convolution or deconvolution of this input is in fixed point.
inline bool has_fixed_point_sums(const TensorInfo& x) { return x.type == DType::i16; }

/// Throws unless x, the weights, the bias and the output suit a convolution in fixed point.
void expect_fixed_point_convolution(Infos inputs, const TensorInfo& output);

/// A Quantized<Conv2d> or Quantized<Deconv2d> in fixed point, in one form.
struct FixedPointConvolution {
  FixedPointConvolution(const Operator& op, Infos inputs, const TensorInfo& output);

  /// The input along one axis that a tap brings to an output, or -1 if there is none.
  int64_t source(const Window& axis, int64_t out, int64_t tap) const;

  struct WeightStrides {
    int64_t group;
    int64_t input;
    int64_t output;
    int64_t row;
    int64_t column;
  };

  bool is_transposed = false;
  Window2d window{};
  int64_t groups = 1;
  int64_t group_inputs = 0;
  int64_t group_outputs = 0;
  WeightStrides weights{};
  int bias_shift = 0;  ///< from the bias's steps to those of the sums
  Rescaling rescaling{};
};

}  // namespace tilewise
