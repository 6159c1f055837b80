// A quantised model spells each operator out as Dequantize, float arithmetic and Quantize. Three
// walks make integer operators of those. What they pass over is left for dead.
#pragma once

#include "graph/passes/rewriter.h"

namespace tilewise {

/// First, each Dequantize sinks through whatever only moves data.
void sink_dequantize(Rewriter& steps);
/// Then a product of two of them gives floats from integers, and takes in its bias and scales.
void fuse_products(Rewriter& steps);
/// Last, each Quantize looks back for an operator that can store its integers directly.
void fuse_quantize(Rewriter& steps);

// What the walks have in common.

/// The inputs of a Dequantize of bytes.
struct Dequantized {
  TensorId values;
  TensorId scales = absent;
  TensorId zero_points = absent;  ///< only with scales
};
std::optional<Dequantized> dequantized_from(const Rewriter& steps, TensorId id);
/// The quantised tensor that this one is made of without scales, or `absent`.
TensorId integers_of(const Rewriter& steps, TensorId id);

/// The output's format, in any of the three quantised products.
struct ProductParts {
  DType* type;
  Quantization* quantization;
  Unary* activation;
};
std::optional<ProductParts> parts_of_product(Operator& op);
/// A copy of the quantised product that makes a tensor, if that has one reader and no activation.
std::optional<Step> open_product(const Rewriter& steps, TensorId id);

inline bool is_identity(const Unary& op) { return op.function == Unary::Function::identity; }

}  // namespace tilewise
