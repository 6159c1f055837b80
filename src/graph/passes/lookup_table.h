// Any elementwise formula of one 8-bit tensor has only 256 results.
#pragma once

#include "graph/passes/rewriter.h"

namespace tilewise {

struct LookupTable {
  TensorId source;  ///< quantised
  Tensor results;   ///< float32, from the lowest value of its type on
};

/// Nothing, unless the tensor follows from one Dequantize and single numbers, element by element.
std::optional<LookupTable> tabulate(const Rewriter& steps, TensorId id);

/// The results, clamped and quantised: the output of a new Lookup; or the source itself, if that
/// would change nothing; or `absent`, if the back end has no kernel.
TensorId look_up(Rewriter& steps, const Step& source, const LookupTable& table, const Unary& clamp,
                 const Quantize& as);

}  // namespace tilewise
