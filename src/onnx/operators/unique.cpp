// Unique: the distinct elements of a tensor, or its distinct slices along an axis.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/fail.h"
#include "onnx/operators/host.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

/// A run of equal slices, in a sorted list of their indices.
struct EqualRun {
  int64_t start;
  int64_t count;
};

/// NaN comes last, and equals itself.
template <typename T>
bool sorts_before(T a, T b) {
  return a < b || (std::isnan(b) && !std::isnan(a));
}

/// The four outputs, for the slices along one axis.
template <typename T>
Data distinct_slices(const Tensor& x, int axis, bool sorted) {
  Dims axis_first = all_axes(x.info().rank());
  axis_first.erase(axis);
  axis_first.insert(0, axis);
  const std::vector<T> values = elements_of<T>(x.transpose(axis_first));
  const int64_t count = x.shape()[axis];
  const int64_t width = count == 0 ? 0 : std::ssize(values) / count;
  const auto comes_first = [&](int64_t a, int64_t b) {
    return std::ranges::lexicographical_compare(std::span(values).subspan(a * width, width),
                                                std::span(values).subspan(b * width, width),
                                                sorts_before<T>);
  };
  std::vector<int64_t> order = zeros_for<int64_t>({count});
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), comes_first);

  std::vector<EqualRun> runs;
  for (int64_t i = 0; i < count; ++i) {
    if (i == 0 || comes_first(order[i - 1], order[i])) runs.push_back({i, 0});
    ++runs.back().count;
  }
  const auto first_index = [&](const EqualRun& run) { return order[run.start]; };
  if (!sorted) std::ranges::sort(runs, {}, first_index);
  const int64_t distinct = std::ssize(runs);
  std::vector<int64_t> inverse = zeros_for<int64_t>({count});
  for (int64_t i = 0; i < distinct; ++i) {
    for (const int64_t index : std::span(order).subspan(runs[i].start, runs[i].count))
      inverse[index] = i;
  }

  Dims shape = x.shape();
  shape[axis] = distinct;
  const int64_t inner = product(shape, axis + 1, shape.size());
  const auto element = [&](int64_t i) {
    const int64_t slice = first_index(runs[i / inner % distinct]);
    return values[slice * width + i / inner / distinct * inner + i % inner];
  };
  return {generated(x.type(), shape, element),
          generated(DType::i64, {distinct}, [&](int64_t i) { return first_index(runs[i]); }),
          Tensor::from({count}, inverse),
          generated(DType::i64, {distinct}, [&](int64_t i) { return runs[i].count; })};
}

Lowering unique(NodeReader& node) {
  const std::optional<int64_t> given_axis = node.find<int64_t>("axis");
  const bool sorted = node.flag("sorted", true);
  return on_host(node, [=](const Data& inputs) {
    Tensor x = tensor_at(inputs, 0).to_host();
    if (!given_axis) x = x.clone().reshape({x.info().elements()});
    const int axis = normalize_axis(given_axis.value_or(0), x.info().rank());
    Data outputs;
    reference::with_number_type(
        x.type(), [&]<typename T>(T /*zero*/) { outputs = distinct_slices<T>(x, axis, sorted); });
    return outputs;
  });
}

}  // namespace

OperatorTable unique_operators() {
  static constexpr OperatorRow rows[] = {
      {"Unique", 1, 1, unique, 4},
  };
  return rows;
}

}  // namespace tilewise::onnx
