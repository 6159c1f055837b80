#include "onnx/operators/attention_heads.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/element.h"
#include "graph/trace/tracer.h"
#include "onnx/operators/formulas.h"

namespace tilewise::onnx {
namespace {

/// Each head of b serves a run of the heads of a, by broadcasting.
Term grouped_matmul(Term a, Term b) {
  if (a.size(1) == b.size(1)) return matmul(a, b);
  const Term groups =
      a.reshape({a.size(0), b.size(1), a.size(1) / b.size(1), a.size(2), a.size(3)});
  return matmul(groups, b.unsqueeze(2)).reshape({a.size(0), a.size(1), a.size(2), b.size(3)});
}

Term scaled_scores(const Attention& op, const AttentionOperands& operands) {
  const double factor = op.scale ? *op.scale : 1 / std::sqrt(operands.queries.size(3));
  return grouped_matmul(without_half(operands.queries) * factor,
                        without_half(operands.keys).transpose({0, 1, 3, 2}));
}

/// What is added to the scores [batch,heads,queries,keys], if anything. It broadcasts, so it has
/// the axes of the batch and the heads only if it varies along them.
std::optional<Term> bias_of_scores(const Attention& op, const AttentionOperands& operands,
                                   Term scores) {
  Tracer& t = scores.tracer();
  std::optional<Term> bias;
  if (const std::optional<Term> mask = operands.mask) {
    bias = mask->type() == DType::boolean ? where(*mask, scores.number(0), scores.number(-HUGE_VAL))
                                          : mask->cast(scores.type());
  }
  // Positions are compared as floats, which is fast, for as long as those are exact.
  const DType exact = scores.size(3) < 1 << 24 ? DType::f32 : DType::f64;
  const Term keys = t.indices(scores.size(3)).cast(exact);
  const auto keep_where_ordered = [&](Term low, Term high) {
    bias = where(is_at_most(low, high), bias.value_or(scores.number(0)), scores.number(-HUGE_VAL));
  };
  Term counts = keys.number(static_cast<double>(scores.size(3)));
  if (operands.key_counts) {
    counts = operands.key_counts->cast(exact).reshape({scores.size(0), 1, 1, 1});
    keep_where_ordered(keys, counts - 1);
  }
  const Term first = op.first_position ? keys.number(static_cast<double>(*op.first_position))
                                       : counts - static_cast<double>(scores.size(2));
  const Term queries = t.indices(scores.size(2)).cast(exact).unsqueeze(1) + first;
  if (op.keys_before) keep_where_ordered(queries - static_cast<double>(*op.keys_before), keys);
  if (op.keys_after) keep_where_ordered(keys, queries + static_cast<double>(*op.keys_after));
  return bias;
}

Term softmax_with_sinks(Term scores, std::optional<Term> sinks) {
  if (!sinks) return scores.then(Softmax{});
  const Term column = lying_along(sinks->cast(scores.type()), 1, 4)
                          .expand({scores.size(0), scores.size(1), scores.size(2), 1});
  return concat({scores, column}, 3).then(Softmax{}).slice(3, 0, scores.size(3));
}

}  // namespace

Term split_heads(Term x, const char* name, int64_t heads) {
  require(is_float(x.type()) && (x.rank() == 3 || x.rank() == 4),
          "{} must be floats with 3 or 4 axes, not {}", name, x.info());
  if (x.rank() == 4) {
    require(heads == 0 || heads == x.size(1), "{} is {}, which is not {} heads", name, x.shape(),
            heads);
    return x;
  }
  require(heads > 0, "{} has 3 axes, so the number of its heads must be given", name);
  require(x.size(2) % heads == 0, "{} is {}, which cannot be split into {} heads", name, x.shape(),
          heads);
  return x.reshape({x.size(0), x.size(1), heads, x.size(2) / heads}).transpose({0, 2, 1, 3});
}

Term join_heads(Term x, int rank) {
  if (rank == 4) return x;
  return x.transpose({0, 2, 1, 3})
      .reshape({x.size(0), x.size(2), checked_multiply(x.size(1), x.size(3))});
}

void expect_matching_heads(const AttentionOperands& operands) {
  const Dims& q = operands.queries.shape();
  const Dims& k = operands.keys.shape();
  const Dims& v = operands.values.shape();
  require(q[0] == k[0] && q[3] == k[3] && (q[1] == k[1] || (k[1] > 0 && q[1] % k[1] == 0)),
          "the heads of K, {}, do not suit those of Q, {}", k, q);
  require(v == Dims{k[0], k[1], k[2], v[3]}, "the heads of V, {}, do not suit those of K, {}", v,
          k);
}

Term attend(const Attention& op, const AttentionOperands& operands) {
  expect_matching_heads(operands);
  Terms inputs{operands.queries, operands.keys, operands.values};
  if (const std::optional<Term> mask = operands.mask) {
    require(!is_integer(mask->type()), "the mask must be floats or bool, not {}", mask->type());
    inputs.push_back(*mask);
  }
  if (operands.key_counts) inputs.push_back(*operands.key_counts);
  return inputs[0].tracer().emit(op, inputs);
}

SpelledAttention::SpelledAttention(const Attention& op, const AttentionOperands& operands,
                                   std::optional<Term> sinks, DType softmax_type)
    : scores(scaled_scores(op, operands)),
      capped(op.soft_cap > 0 ? (scores / op.soft_cap).then(Unary::Function::tanh) * op.soft_cap
                             : scores),
      masked(capped),
      weights(capped),
      output(capped) {
  const std::optional<Term> bias = bias_of_scores(op, operands, scores);
  if (bias) masked = capped + *bias;
  const Term precise = softmax_type == DType::f64 ? masked.cast(DType::f64) : masked;
  weights = softmax_with_sinks(precise, sinks).cast(scores.type());
  output = grouped_matmul(weights, without_half(operands.values));
  if (!bias || scores.size(3) == 0) return;
  // A query that sees no key has NaN for weights, and must have zeros. Its output is the smaller.
  const Term greatest = bias->rank() == 0 ? *bias : reduced(Reduce::Function::max, *bias, {-1});
  const Term sees_none = is_equal(greatest, output.number(-HUGE_VAL));
  output = where(sees_none, output.number(0), output);
  weights = where(sees_none, output.number(0), weights);
}

Term rotations_at(Term table, Term positions) {
  require(table.rank() == 2, "the cosines and sines must be [positions,pairs], not {}",
          table.shape());
  require(positions.rank() == 2, "the positions must be [batch,sequence], not {}",
          positions.shape());
  return table.tracer().emit(Gather{0}, {table, positions}).unsqueeze(1);
}

Term positions_from(Term first, int64_t count) {
  const Term start = first.reshape({1, 1});
  return count == 1 ? start : start + first.tracer().indices(count).cast(first.type());
}

Term rotated(Term heads, Term cos, Term sin, bool interleaved) {
  const int64_t pairs = cos.size(-1);
  require(pairs <= heads.size(3) / 2, "it cannot rotate {} pairs in a head of {}", pairs,
          heads.size(3));
  if (pairs == 0) return heads;
  return heads.tracer().emit(RotaryEmbedding{2 * pairs, interleaved}, {heads, cos, sin});
}

}  // namespace tilewise::onnx
