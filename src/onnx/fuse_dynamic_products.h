#pragma once

#include "graph/network.h"

namespace tilewise::onnx {

/// Finds the products that ONNX Runtime's quantiser spells out, in bodies too:
///
///   q, scale, zero = DynamicQuantizeLinear(a)
///   y = Cast(MatMulInteger(q, b, zero, b_zero)) * (scale * b_scale)
///
/// and those where a MatMulIntegerToFloat stands for the second line. The node that gives y becomes
/// a dynamic product of a, with that number as its Node::recipe. The other nodes stay, for whatever
/// else reads them.
///
/// This is done on nodes, and not by a pass, because tracing the spelled-out form takes about 25
/// operators for each product at every new size.
void fuse_dynamic_products(Network& network, int recipe);

}  // namespace tilewise::onnx
