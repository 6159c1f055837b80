#include "ops/attention.h"

#include <algorithm>
#include <cmath>

#include "core/element.h"
#include "core/fail.h"
#include "core/strides.h"

namespace tilewise {
namespace {

/// So that no sum of a position and a window overflows.
constexpr int64_t furthest_position = int64_t{1} << 60;

Dims with_last(Dims shape, int64_t size) {
  shape[shape.size() - 1] = size;
  return shape;
}

void expect_heads_to_suit(const Dims& q, const Dims& k, const Dims& v) {
  bool suits = k.size() == q.size() && k.back() == q.back();
  for (int axis = 0; suits && axis < q.size() - 2; ++axis)
    suits = k[axis] == q[axis] || (k[axis] > 0 && q[axis] % k[axis] == 0);
  require(suits, "the keys {} do not suit the queries {}", k, q);
  require(v.size() == k.size() && v == with_last(k, v.back()),
          "the values {} do not suit the keys {}", v, k);
}

}  // namespace

AttentionShape::AttentionShape(Infos inputs)
    : queries(inputs[0].shape[inputs[0].rank() - 2]),
      keys(inputs[1].shape[inputs[1].rank() - 2]),
      depth(inputs[0].shape.back()),
      width(inputs[2].shape.back()) {
  constexpr size_t required = 3;
  size_t count = inputs.size();
  if (count > required && is_integer(inputs.back().type)) key_counts = --count;
  if (count > required) mask = required;
}

float scale_of(const Attention& op, const AttentionShape& shape) {
  return op.scale.value_or(static_cast<float>(1 / std::sqrt(std::max<int64_t>(shape.depth, 1))));
}

KeyRange keys_seen(const Attention& op, int64_t query, int64_t queries, int64_t key_count) {
  const int64_t position = op.first_position.value_or(key_count - queries) + query;
  const auto reach = [](std::optional<int64_t> keys) {
    return std::min(keys.value_or(INT64_MAX), 2 * furthest_position);
  };
  const int64_t end = std::clamp<int64_t>(position + reach(op.keys_after) + 1, 0, key_count);
  return {std::clamp<int64_t>(position - reach(op.keys_before), 0, end), end};
}

TensorInfo output_of(const Attention& op, Infos inputs) {
  require(op.guard <= Attention::Guard::nan_rows, "there is no guard {}",
          static_cast<int>(op.guard));
  require(op.soft_cap >= 0 && std::isfinite(op.soft_cap), "the soft cap cannot be {}", op.soft_cap);
  require(op.keys_before.value_or(0) >= 0 && op.keys_after.value_or(0) >= 0,
          "the window cannot be negative");
  const int64_t position = op.first_position.value_or(0);
  require(position > -furthest_position && position < furthest_position,
          "the first position cannot be {}", position);
  expect_count(inputs, 3, 5);
  const bool has_narrow_cache = inputs[0].type == DType::f32 && is_half(inputs[1].type);
  expect_floats(has_narrow_cache ? inputs.subspan(1, 2) : inputs.first(3));
  const TensorInfo& q = inputs[0];
  require(q.rank() >= 2, "the queries must be [...,Q,D], not {}", q.shape);
  expect_heads_to_suit(q.shape, inputs[1].shape, inputs[2].shape);

  const AttentionShape shape(inputs);
  expect_count(inputs.first(shape.key_counts.value_or(inputs.size())), 3, 4);
  if (shape.mask) {
    const TensorInfo& mask = inputs[*shape.mask];
    const Dims scores = with_last(q.shape, shape.keys);
    const bool is_wider = is_half(q.type) && mask.type == DType::f32;
    require(mask.type == q.type || is_wider || mask.type == DType::boolean,
            "the mask must be {}{} or bool, not {}", q.type, is_half(q.type) ? ", float32" : "",
            mask.type);
    require(broadcast_shapes(mask.shape, scores) == scores,
            "the mask {} does not broadcast to the scores {}", mask.shape, scores);
  }
  if (shape.key_counts) {
    expect_indices(inputs[*shape.key_counts], "key counts");
    require(q.rank() > 2, "key counts need queries with a leading axis");
    expect_shape(inputs, *shape.key_counts, {q.shape[0]}, "key counts");
  }
  return {q.type, with_last(q.shape, shape.width)};
}

TensorInfo output_of(const RotaryEmbedding& op, Infos inputs) {
  expect_count(inputs, 3, 3);
  expect_floats(inputs);
  const TensorInfo& x = inputs[0];
  const Dims& table = inputs[1].shape;
  require(x.rank() > 0 && !table.empty(), "its inputs must have axes");
  const int64_t size = rotated_size(op, x);
  require(size >= 0 && size <= x.shape.back() && size % 2 == 0,
          "it cannot rotate {} of {} elements in pairs", size, x.shape.back());
  const Dims wanted = with_last(x.shape, table.back());
  require((table.back() == size || table.back() == size / 2) &&
              broadcast_shapes(table, wanted) == wanted,
          "the cosines {} must broadcast to {}", table, with_last(x.shape, size / 2));
  expect_shape(inputs, 2, table, "sines");
  return x;
}

}  // namespace tilewise
