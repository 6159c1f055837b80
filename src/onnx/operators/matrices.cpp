#include "onnx/operators/matrices.h"

#include "core/element.h"
#include "core/fail.h"
#include "core/strides.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

Lowering gemm(NodeReader& node) {
  const float alpha = node.real("alpha", 1);
  const float beta = node.real("beta", 1);
  const bool transpose_a = node.flag("transA");
  const bool transpose_b = node.flag("transB");
  const bool takes_any_rank = node.opset() >= 29;
  return [=](Tracer& t) {
    const Term a = t.input(0);
    const Term b = t.input(1);
    require(takes_any_rank || a.rank() == 2, "A must be a matrix, not {}", a.info());
    require(b.rank() == 2, "B must be a matrix, not {}", b.info());
    const auto times = [](Term x, float factor) {
      if (factor == 1) return x;
      require(is_float(x.type()), "alpha and beta must be 1 for {}", x.type());
      return x * factor;
    };
    const Term left = transposed_if(transpose_a, a);
    const Term y = times(numpy_matmul(left, transposed_if(transpose_b, b)), alpha);
    if (!t.has_input(2) || beta == 0) return y;
    const Term c = t.input(2);
    require(broadcast_shapes(c.shape(), y.shape()) == y.shape(), "C is {}, but the product is {}",
            c.shape(), y.shape());
    return y + times(c, beta);
  };
}

Lowering matrix_product(NodeReader& /*node*/) {
  return [](Tracer& t) { return numpy_matmul(t.input(0), t.input(1)); };
}

}  // namespace

Term transposed_if(bool condition, Term x) {
  if (!condition || x.rank() < 2) return x;
  Dims order = all_axes(x.rank());
  std::swap(order[x.rank() - 2], order[x.rank() - 1]);
  return x.transpose(order);
}

Term numpy_matmul(const Operator& op, Terms inputs) {
  const bool is_row = inputs[0].rank() == 1;
  const bool is_column = inputs[1].rank() == 1;
  if (is_row) inputs[0] = inputs[0].unsqueeze(0);
  if (is_column) inputs[1] = inputs[1].unsqueeze(1);
  const Term y = inputs[0].tracer().emit(op, inputs);
  Dims shape = y.shape();
  if (is_row) shape.erase(shape.size() - 2);
  if (is_column) shape.erase(shape.size() - 1);
  return y.reshape(shape);
}

OperatorTable matrix_operators() {
  static constexpr OperatorRow rows[] = {
      {"Gemm", 2, 3, gemm},
      {"MatMul", 2, 2, matrix_product},
  };
  return rows;
}

}  // namespace tilewise::onnx
