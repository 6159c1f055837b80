// Products of bytes whose sums are scaled to floats, as dynamic quantisation has them.
#pragma once

#include "graph/network.h"

namespace tilewise::onnx {

/// The recipe of MatMulIntegerToFloat.
Lowered scaled_integer_product(Tracer& t);

/// From b, its scale and its optional zero point: the two parameters as BlockMatMul takes them.
/// Those that it cannot take pass as they are.
Lowered column_parameters(Tracer& t);

/// The inputs of dynamic_product(). The zero point and the bias are optional, and the last two are
/// the outputs of column_parameters().
namespace dynamic_input {
enum : uint8_t { a, b, scale, zero_point, bias, column_scales, column_zero_points };
}

/// DynamicQuantizeLinear of a, and then its product with b as floats. It is one BlockMatMul if b is
/// a constant matrix with parameters for the whole or for each column.
Lowered dynamic_product(Tracer& t);

}  // namespace tilewise::onnx
