#include "core/element.h"
#include "core/fail.h"
#include "core/strides.h"
#include "onnx/operators.h"

namespace tilewise::onnx {
namespace {

Lowering gemm(NodeReader& node) {
  const float alpha = node.real("alpha", 1);
  const float beta = node.real("beta", 1);
  const bool transpose_a = node.flag("transA");
  const bool transpose_b = node.flag("transB");
  return [=](Tracer& t) {
    const auto matrix = [&](size_t index, bool transpose) {
      const TensorId x = t.input(index);
      require(t.info(x).rank() == 2, "input {} must be a matrix, not {}", index, t.info(x));
      return transpose ? t.emit(Transpose{{1, 0}}, {x}) : x;
    };
    const auto times = [&](TensorId x, float factor) {
      if (factor == 1) return x;
      require(is_float(t.info(x).type), "alpha and beta must be 1 for {}", t.info(x).type);
      return t.emit(Binary{Binary::Function::multiply}, {x, scalar(t, t.info(x).type, factor)});
    };
    const TensorId a = matrix(0, transpose_a);
    const TensorId b = matrix(1, transpose_b);
    const TensorId y = times(t.emit(MatMul{}, {a, b}), alpha);
    if (!t.has_input(2) || beta == 0) return y;
    const Dims& c = t.shape(t.input(2));
    require(broadcast_shapes(c, t.shape(y)) == t.shape(y), "C is {}, but the product is {}", c,
            t.shape(y));
    return t.emit(Binary{Binary::Function::add}, {y, times(t.input(2), beta)});
  };
}

/// As in NumPy, a vector is a row on the left and a column on the right.
Lowering matmul(NodeReader& /*node*/) {
  return [](Tracer& t) {
    TensorId a = t.input(0);
    TensorId b = t.input(1);
    const bool is_row = t.info(a).rank() == 1;
    const bool is_column = t.info(b).rank() == 1;
    if (is_row) a = reshape(t, a, {1, t.shape(a)[0]});
    if (is_column) b = reshape(t, b, {t.shape(b)[0], 1});
    const TensorId y = t.emit(MatMul{}, {a, b});
    Dims shape = t.shape(y);
    if (is_row) shape.erase(shape.size() - 2);
    if (is_column) shape.erase(shape.size() - 1);
    return reshape(t, y, shape);
  };
}

constexpr OperatorRow rows[] = {
    {"Gemm", 2, 3, gemm},
    {"MatMul", 2, 2, matmul},
};

}  // namespace

OperatorTable matrix_operators() { return rows; }

}  // namespace tilewise::onnx
