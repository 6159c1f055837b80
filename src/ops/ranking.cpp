// The operators that give indices or a count: TopIndices, NonMaxSuppression and those for NonZero.
#include <cmath>

#include "core/fail.h"
#include "core/strides.h"
#include "ops/infer.h"

namespace tilewise {

TensorInfo output_of(const TopIndices& op, Infos inputs) {
  expect_count(inputs, 1, 1);
  Dims shape = inputs[0].shape;
  const int axis = normalize_axis(op.axis, shape.size());
  require(op.count >= 0 && op.count <= shape[axis], "cannot take {} of the {} elements of axis {}",
          op.count, shape[axis], axis);
  shape[axis] = op.count;
  return {DType::i64, shape};
}

TensorInfo output_of(const NonMaxSuppression& op, Infos inputs) {
  expect_count(inputs, 2, 2);
  expect_floats(inputs);
  expect_rank(inputs[1], 3, "scores", "[N,classes,B]");
  const Dims& scores = inputs[1].shape;
  expect_shape(inputs, 0, {scores[0], scores[2], 4}, "boxes");
  require(op.most >= 0, "it cannot keep {} boxes", op.most);
  require(op.overlap >= 0 && op.overlap <= 1, "the overlap must be from 0 to 1, not {}",
          op.overlap);
  require(!op.score || !std::isnan(*op.score), "the lowest score is NaN");
  return {DType::i64, {scores[0], scores[1], std::min(op.most, scores[2])}};
}

TensorInfo output_of(const CountNonZero& /*op*/, Infos inputs) {
  expect_count(inputs, 1, 1);
  expect_one_plain_type(inputs);
  return {DType::i64};
}

TensorInfo output_of(const NonZeroIndices& op, Infos inputs) {
  expect_count(inputs, 1, 1);
  expect_one_plain_type(inputs);
  require(op.count >= 0, "it cannot list {} elements", op.count);
  return {DType::i64, {inputs[0].rank(), op.count}};
}

}  // namespace tilewise
