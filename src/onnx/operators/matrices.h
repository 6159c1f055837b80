#pragma once

#include "graph/trace/term.h"

namespace tilewise::onnx {

/// Swaps the last two axes, if it has them.
Term transposed_if(bool condition, Term x);

/// As in NumPy, a vector is a row on the left and a column on the right.
Term numpy_matmul(const Operator& op, Terms inputs);
inline Term numpy_matmul(Term a, Term b) { return numpy_matmul(MatMul{}, {a, b}); }

}  // namespace tilewise::onnx
