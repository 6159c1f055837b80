// DequantizeLinear of constant weights as DequantizeBlocks, which lets the passes keep them narrow.
#pragma once

#include "onnx/operators/quantization.h"

namespace tilewise::onnx {

/// The recipe of a DequantizeLinear whose input is a constant of 4 bits with an even last axis.
/// Nothing, for any other node.
std::optional<Lowering> read_packed_weights(NodeReader& node, Granularity granularity,
                                            std::optional<DType> output_type);

/// The float32 values of bytes that have axes.
Term dequantized_blocks(Term codes, Term scale, Term zero_point, Granularity granularity);

/// Two 4-bit elements in each byte, for a tensor of that shape with an even last axis.
Term packed_rows(Term bytes, Dims shape);

}  // namespace tilewise::onnx
