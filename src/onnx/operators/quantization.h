// Scales and zero points, as ONNX's quantised operators take them.
#pragma once

#include <optional>

#include "onnx/reader/node_reader.h"

namespace tilewise::onnx {

/// Which elements of a tensor share a scale and a zero point.
struct Granularity {
  int axis = 1;
  int64_t block_size = 0;

  /// A scale or a zero point, made to broadcast against x.
  Term spread(Term parameter, Term x) const;
};

/// It must be one value, and loses its axes.
Term per_tensor(Term parameter);
/// That input of x's node, or else 0.
Term zero_point_of(Term x, size_t input);
void expect_zero_point_for(Term x, Term zero_point);

// What the library's own quantised operators need to know while planning. Each gives nothing unless
// its parameters are constants, with one value throughout, that a Quantization can hold.
std::optional<int32_t> known_zero_point(Term zero_point);
std::optional<Quantization> known_quantization(Term scale, Term zero_point);

/// x less its zero point, in a type that must hold the difference exactly.
Term centred(Term x, Term zero_point, DType type);
/// A number of steps from the zero point, rounded and saturated to the zero point's type.
Term quantized(Term steps, Term zero_point);

// QuantizeLinear, which divides in x's type, and DequantizeLinear. The parameters broadcast to x.
Term quantized(Term x, Term scale, Term zero_point);
Term dequantized(Term x, Term scale, Term zero_point, DType type = DType::f32);

/// The outputs of DynamicQuantizeLinear.
struct DynamicallyQuantized {
  Term values;
  Term scale;
  Term zero_point;
};
DynamicallyQuantized dynamically_quantized(Term x);

/// MatMulInteger, whose zero points may be for each row of a and for each column of b.
Term integer_product(Term a, Term b, Term a_zero_point, Term b_zero_point);

}  // namespace tilewise::onnx
