// Integers of 2 or 4 bits that are packed into bytes along the last axis, low bits first.
#pragma once

#include "graph/trace/term.h"

namespace tilewise::onnx {

/// The first `count` codes of each row, a byte for each. A row must have that many. Codes in int8
/// are signed, and must be constant.
Term unpacked(Term bytes, int bits, int64_t count);

/// Zero points with a byte for each, as DequantizeBlocks takes them beside codes of 4 or 8 bits.
Term as_stored(Term zero_points, int bits);

/// One number with no axes, if these are constant bytes that are all the same. Otherwise the input.
Term collapsed_if_uniform(Term bytes);

}  // namespace tilewise::onnx
