// Unique: the distinct elements of a tensor, or its distinct slices along an axis.
#include <algorithm>
#include <cmath>
#include <map>

#include "core/fail.h"
#include "onnx/operators/host.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

struct Occurrences {
  int64_t first;
  int64_t count = 0;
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
    if (width == 1) return sorts_before(values[a], values[b]);
    return std::ranges::lexicographical_compare(std::span(values).subspan(a * width, width),
                                                std::span(values).subspan(b * width, width),
                                                sorts_before<T>);
  };
  // From the first index of each distinct slice to its number, in the order of their appearance.
  std::map<int64_t, int64_t, decltype(comes_first)> numbers(comes_first);
  std::vector<Occurrences> found;
  std::vector<int64_t> inverse = zeros_for<int64_t>({count});
  for (int64_t i = 0; i < count; ++i) {
    const auto [entry, is_new] = numbers.try_emplace(i, std::ssize(found));
    if (is_new) found.push_back({i});
    constexpr int64_t bytes_per_entry = 80;
    if (is_new && found.size() % 4096 == 0)
      MemoryLimit::expect_room(std::ssize(found) * bytes_per_entry);
    ++found[inverse[i] = entry->second].count;
  }
  const int64_t distinct = std::ssize(found);
  if (sorted) {
    std::vector<Occurrences> in_order;
    std::vector<int64_t> places(distinct);
    for (const auto& [first, number] : numbers) {
      places[number] = std::ssize(in_order);
      in_order.push_back(found[number]);
    }
    for (int64_t& number : inverse) number = places[number];
    found = std::move(in_order);
  }

  Dims shape = x.shape();
  shape[axis] = distinct;
  const int64_t inner = product(shape, axis + 1, shape.size());
  const auto element = [&](int64_t i) {
    const int64_t slice = found[i / inner % distinct].first;
    return values[slice * width + i / inner / distinct * inner + i % inner];
  };
  return {generated(x.type(), shape, element),
          generated(DType::i64, {distinct}, [&](int64_t i) { return found[i].first; }),
          Tensor::from({count}, inverse),
          generated(DType::i64, {distinct}, [&](int64_t i) { return found[i].count; })};
}

Lowering unique(NodeReader& node) {
  const std::optional<int64_t> given_axis = node.find<int64_t>("axis");
  const bool sorted = node.flag("sorted", true);
  return on_host(node, [=](const Data& inputs) {
    Tensor x = tensor_at(inputs, 0).to_host();
    if (!given_axis) x = x.clone().reshape({x.info().elements()});
    const int axis = normalize_axis(given_axis.value_or(0), x.info().rank());
    if (is_float(x.type())) return distinct_slices<double>(x, axis, sorted);
    return x.type() == DType::u64 ? distinct_slices<uint64_t>(x, axis, sorted)
                                  : distinct_slices<int64_t>(x, axis, sorted);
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
