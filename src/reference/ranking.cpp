// The operators that give indices or a count: TopIndices, NonMaxSuppression and those for NonZero.
#include "ops/ranking.h"

#include "reference/numbers.h"
#include "reference/operators.h"

namespace tilewise::reference {
namespace {

/// In float32, so that an overlap which equals the threshold there does not exceed it.
struct Box {
  float top;
  float left;
  float bottom;
  float right;

  float area() const { return std::max(bottom - top, 0.0F) * std::max(right - left, 0.0F); }
};

Box box_between(const double* corners) {
  const auto [top, bottom] = std::minmax(corners[0], corners[2]);
  const auto [left, right] = std::minmax(corners[1], corners[3]);
  return {static_cast<float>(top), static_cast<float>(left), static_cast<float>(bottom),
          static_cast<float>(right)};
}

float intersection_over_union(const Box& a, const Box& b) {
  const Box both{std::max(a.top, b.top), std::max(a.left, b.left), std::min(a.bottom, b.bottom),
                 std::min(a.right, b.right)};
  const float shared = both.area();
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

/// For one class of one image.
void suppress(const NonMaxSuppression& op, const double* corners, std::span<const double> scores,
              std::span<int64_t> chosen) {
  std::vector<Ranked<double>> candidates;
  for (int64_t i = 0; i < std::ssize(scores); ++i) {
    if (!op.score || scores[i] > *op.score) candidates.push_back({scores[i], i});
  }
  sort_best<double>(candidates, std::ssize(candidates), Ranking{});
  std::vector<Box> kept;
  for (const Ranked<double>& candidate : candidates) {
    const Box box = box_between(corners + 4 * candidate.index);
    const auto hides = [&](const Box& better) {
      return intersection_over_union(box, better) > op.overlap;
    };
    if (std::any_of(kept.begin(), kept.end(), hides)) continue;
    chosen[kept.size()] = candidate.index;
    kept.push_back(box);
    if (kept.size() == chosen.size()) return;
  }
}

}  // namespace

void compute(const TopIndices& op, Tensors inputs, const Tensor& output) {
  const Tensor rows = with_axis_last(inputs[0], op.axis);
  const Tensor results = with_axis_last(output, op.axis);
  const int last = rows.info().rank() - 1;
  const int64_t length = rows.shape()[last];
  const int64_t most_held = std::min(length, 2 * op.count + (1 << 12));
  Dims starts = rows.shape();
  starts[last] = 1;
  with_number_type(rows.type(), [&]<typename T>(T) {
    std::vector<Ranked<T>> held = room_for<Ranked<T>>(most_held);
    for_each_index(starts, [&](Dims index) {
      held.clear();
      for (int64_t& i = index[last]; i < length; ++i) {
        held.push_back({number_at<T>(rows, index), i});
        if (std::ssize(held) < most_held && i + 1 < length) continue;
        sort_best<T>(held, op.count, ranking_of(op));
        held.resize(op.count);
      }
      for (index[last] = 0; index[last] < op.count; ++index[last]) {
        put_number(results, index, held[index[last]].index);
      }
    });
  });
}

void compute(const NonMaxSuppression& op, Tensors inputs, const Tensor& output) {
  const int64_t classes = output.shape()[1];
  const int64_t most = output.shape()[2];
  const int64_t boxes = inputs[0].shape()[1];
  const std::vector<double> corners = read(inputs[0]);
  const std::vector<double> scores = read(inputs[1]);
  std::vector<int64_t> chosen(output.info().elements(), -1);
  for (int64_t row = 0; row < output.shape()[0] * classes; ++row) {
    suppress(op, &corners[row / classes * boxes * 4], std::span(scores).subspan(row * boxes, boxes),
             std::span(chosen).subspan(row * most, most));
  }
  write(chosen, output);
}

void compute(const CountNonZero& /*op*/, Tensors inputs, const Tensor& output) {
  int64_t count = 0;
  for_each_index(inputs[0].shape(),
                 [&](const Dims& index) { count += number_at(inputs[0], index) != 0 ? 1 : 0; });
  put_number(output, {}, count);
}

void compute(const NonZeroIndices& op, Tensors inputs, const Tensor& output) {
  write_each(output, {}, [](const Dims& /*index*/) { return int64_t{-1}; });
  int64_t found = 0;
  for_each_index(inputs[0].shape(), [&](const Dims& index) {
    if (found == op.count || number_at(inputs[0], index) == 0) return;
    for (int axis = 0; axis < index.size(); ++axis) put_number(output, {axis, found}, index[axis]);
    ++found;
  });
}

}  // namespace tilewise::reference
