#pragma once

#include "graph/trace/term.h"

namespace tilewise::onnx {

/// As in NumPy, a vector is a row on the left and a column on the right.
Term numpy_matmul(const Operator& op, Terms inputs);
inline Term numpy_matmul(Term a, Term b) { return numpy_matmul(MatMul{}, {a, b}); }

}  // namespace tilewise::onnx
