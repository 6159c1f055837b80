#include "ops/attention.h"

#include <algorithm>
#include <cmath>

#include "reference/numbers.h"
#include "reference/operators.h"

namespace tilewise::reference {
namespace {

/// In place. A row that has no softmax becomes NaN, or gives false if the guard covers it.
bool softmax_in_place(std::vector<double>& scores, Attention::Guard guard) {
  double largest = -HUGE_VAL;
  for (const double score : scores) largest = std::isnan(score) ? score : std::max(largest, score);
  if (!std::isfinite(largest)) {
    if (guard == Attention::Guard::nan_rows) return false;
    if (guard == Attention::Guard::masked_rows && largest < 0) return false;
  }
  double sum = 0;
  for (double& score : scores) sum += score = std::exp(score - largest);
  for (double& score : scores) score /= sum;
  return true;
}

Dims at_last(Dims index, int64_t position) {
  index[index.size() - 1] = position;
  return index;
}

}  // namespace

void compute(const Attention& op, Tensors inputs, const Tensor& output) {
  std::vector<TensorInfo> infos;
  for (const Tensor& input : inputs) infos.push_back(input.info());
  const AttentionShape shape(infos);
  const Dims& q_shape = inputs[0].shape();
  const int row_axis = q_shape.size() - 2;
  const double scale = scale_of(op, shape);
  const Tensor mask =
      shape.mask ? broadcast_view(inputs[*shape.mask], at_last(q_shape, shape.keys)) : Tensor();

  for_each_index(at_last(q_shape, 1), [&](const Dims& query) {
    const int64_t count =
        shape.key_counts ? number_at<int64_t>(inputs[*shape.key_counts], {query[0]}) : shape.keys;
    const KeyRange seen =
        keys_seen(op, query[row_axis], shape.queries, std::clamp<int64_t>(count, 0, shape.keys));
    Dims key = query;
    for (int axis = 0; axis < row_axis; ++axis)
      key[axis] /= q_shape[axis] / inputs[1].shape()[axis];

    std::vector<double> weights = room_for(seen.end - seen.begin);
    for (key[row_axis] = seen.begin; key[row_axis] < seen.end; ++key[row_axis]) {
      double score = 0;
      for (int64_t d = 0; d < shape.depth; ++d)
        score += number_at(inputs[0], at_last(query, d)) * number_at(inputs[1], at_last(key, d));
      score *= scale;
      if (op.soft_cap > 0) score = op.soft_cap * std::tanh(score / op.soft_cap);
      if (shape.mask) {
        const double given = number_at(mask, at_last(query, key[row_axis]));
        const double addend = mask.type() != DType::boolean ? given : given != 0 ? 0 : -HUGE_VAL;
        score = addend < replacing_mask ? addend : score + addend;
      }
      weights.push_back(score);
    }
    const bool attends = softmax_in_place(weights, op.guard);
    for (int64_t e = 0; e < shape.width; ++e) {
      double sum = attends && weights.empty() && shape.keys > 0 ? NAN : 0;
      for (key[row_axis] = seen.begin; attends && key[row_axis] < seen.end; ++key[row_axis])
        sum += weights[key[row_axis] - seen.begin] * number_at(inputs[2], at_last(key, e));
      put_number(output, at_last(query, e), sum);
    }
  });
}

void compute(const RotaryEmbedding& op, Tensors inputs, const Tensor& output) {
  const Tensor& x = inputs[0];
  const int64_t size = rotated_size(op, x.info());
  const int64_t table_size = inputs[1].shape().back();
  const Tensor cos = broadcast_view(inputs[1], at_last(x.shape(), table_size));
  const Tensor sin = broadcast_view(inputs[2], cos.shape());
  write_each(output, {}, [&](const Dims& index) {
    const int64_t i = index.back();
    if (i >= size) return number_at(x, index);
    const int64_t distance = op.interleaved ? 1 : size / 2;
    const bool is_first = i / distance % 2 == 0;
    const double other = number_at(x, at_last(index, is_first ? i + distance : i - distance));
    const int64_t pair = op.interleaved ? i / 2 : i % distance;
    const Dims angle = at_last(index, table_size == size ? i : pair);
    return number_at(x, index) * number_at(cos, angle) +
           (is_first ? -other : other) * number_at(sin, angle);
  });
}

void compute(const GatedActivation& op, Tensors inputs, const Tensor& output) {
  write_each(output, {}, [&](const Dims& index) {
    return apply_function(op.function, number_at(inputs[0], index)) * number_at(inputs[1], index);
  });
}

}  // namespace tilewise::reference
