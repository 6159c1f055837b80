// Operators in which each step depends on the one before, and which no primitive stands for.
#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "onnx/operators/host.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

double log_add_exp(double a, double b) {
  if (a == b) return a + std::log(2.0);  // The difference of equal infinities would be NaN.
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

Lowering log_cumulative_sum_exp(NodeReader& node) {
  return on_host(node, [given_axis = node.axis(0)](const Data& inputs) {
    const Tensor& x = tensor_at(inputs, 0);
    require(is_float(x.type()), "it takes floats, not {}", x.type());
    const Dims& shape = x.shape();
    const int axis = normalize_axis(given_axis, shape.size());
    const int64_t inner = product(shape, axis + 1, shape.size());
    std::vector<double> values = elements_of<double>(x);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      if (i / inner % shape[axis] > 0) values[i] = log_add_exp(values[i - inner], values[i]);
    }
    return Data{tensor_with(x.type(), shape, values)};
  });
}

/// Gaussian elimination with partial pivoting, which overwrites the n x n matrix.
double determinant_of(double* matrix, int64_t n) {
  if (std::any_of(matrix, matrix + n * n, [](double value) { return std::isnan(value); }))
    return NAN;
  double result = 1;
  for (int64_t k = 0; k < n; ++k) {
    double* top = matrix + k * n;
    double* pivot = top;
    for (int64_t i = k + 1; i < n; ++i) {
      if (std::abs(matrix[i * n + k]) > std::abs(pivot[k])) pivot = matrix + i * n;
    }
    if (pivot[k] == 0) return 0;
    if (pivot != top) {
      std::swap_ranges(top, top + n, pivot);
      result = -result;
    }
    result *= top[k];
    for (int64_t i = k + 1; i < n; ++i) {
      double* row = matrix + i * n;
      const double factor = row[k] / top[k];
      for (int64_t j = k + 1; j < n; ++j) row[j] -= factor * top[j];
    }
  }
  return result;
}

Lowering determinant(NodeReader& node) {
  return on_host(node, [](const Data& inputs) {
    const Tensor& x = tensor_at(inputs, 0);
    const Dims& shape = x.shape();
    const int rank = shape.size();
    require(is_float(x.type()) && rank >= 2 && shape[rank - 1] == shape[rank - 2],
            "the input must be square matrices of floats, not {}", x.info());
    const int64_t n = shape.back();
    std::vector<double> values = elements_of<double>(x);
    return Data{generated(x.type(), Dims(std::span(shape.begin(), shape.end() - 2)),
                          [&](int64_t i) { return determinant_of(values.data() + i * n * n, n); })};
  });
}

}  // namespace

OperatorTable sequential_operators() {
  static constexpr OperatorRow rows[] = {
      {"Det", 1, 1, determinant},
      {"LogCumSumExp", 1, 1, log_cumulative_sum_exp},
  };
  return rows;
}

}  // namespace tilewise::onnx
