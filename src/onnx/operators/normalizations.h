#pragma once

#include <optional>

#include "graph/trace/term.h"

namespace tilewise::onnx {

/// A LayerNorm whose scale and shift need only broadcast to x.
Term layer_normalized(const LayerNorm& op, Term x, Term scale, std::optional<Term> shift);

/// The mean that the LayerNorm subtracts and the factor that it then applies, in that type.
Terms layer_statistics(const LayerNorm& op, Term x, DType stash_type);

}  // namespace tilewise::onnx
