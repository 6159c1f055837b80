// Attention, and the rotary embedding of positions that goes before it.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/element.h"
#include "core/fail.h"
#include "core/strides.h"
#include "onnx/operators/formulas.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

// The inputs of Attention, in ONNX's order.
namespace input {
enum : uint8_t { queries, keys, values, mask, past_keys, past_values, key_counts };
}

/// [batch,heads,sequence,size], from that or from [batch,sequence,heads * size]. A count of 0 heads
/// was left out.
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

/// Undoes split_heads, for an input of that rank.
Term join_heads(Term x, int rank) {
  if (rank == 4) return x;
  return x.transpose({0, 2, 1, 3}).reshape({x.size(0), x.size(2), x.size(1) * x.size(3)});
}

/// Each head of b serves a run of the heads of a, by broadcasting.
Term grouped_matmul(Term a, Term b) {
  if (a.size(1) == b.size(1)) return matmul(a, b);
  const Term groups =
      a.reshape({a.size(0), b.size(1), a.size(1) / b.size(1), a.size(2), a.size(3)});
  return matmul(groups, b.unsqueeze(2)).reshape({a.size(0), a.size(1), a.size(2), b.size(3)});
}

/// Which keys each query attends to.
class Masking {
 public:
  explicit Masking(NodeReader& node)
      : keys_before_(read_window(node, "left_window_size")),
        keys_after_(read_window(node, "right_window_size")),
        broadcasts_one_key_(node.opset() < 24) {
    if (node.flag("is_causal")) keys_after_ = 0;
  }

  bool may_hide_all_keys(Tracer& t) const {
    return keys_before_ || t.has_input(input::mask) || t.has_input(input::key_counts);
  }

  /// What is added to the scores [batch,heads,queries,keys], if anything. It broadcasts, so it
  /// has the axes of the batch and the heads only if it varies along them.
  std::optional<Term> bias(Tracer& t, Term scores) const {
    std::optional<Term> bias;
    if (t.has_input(input::mask)) bias = bias_of_mask(t.input(input::mask), scores);

    // Positions are compared as floats, which is fast, for as long as those are exact.
    const DType exact = scores.size(3) < 1 << 24 ? DType::f32 : DType::f64;
    const Term keys = t.indices(scores.size(3)).cast(exact);
    const auto keep_where_ordered = [&](Term low, Term high) {
      bias = where(is_at_most(low.cast(exact), high.cast(exact)), bias.value_or(scores.number(0)),
                   scores.number(minus_infinity));
    };
    Term queries = t.indices(scores.size(2)).unsqueeze(1);
    if (const std::optional<Term> past = t.optional_input(input::past_keys)) {
      queries = queries + static_cast<double>(past->size(2));
    }
    if (const std::optional<Term> given = t.optional_input(input::key_counts)) {
      require(given->type() == DType::i64 && given->shape() == Dims{scores.size(0)},
              "nonpad_kv_seqlen must be int64[{}], not {}", scores.size(0), given->info());
      const Term counts = given->reshape({scores.size(0), 1, 1, 1});
      queries = queries + (counts - static_cast<double>(scores.size(2)));
      keep_where_ordered(keys, counts - 1);
    }
    if (keys_before_) keep_where_ordered(queries - *keys_before_, keys);
    if (keys_after_) keep_where_ordered(keys, queries + *keys_after_);
    return bias;
  }

 private:
  static std::optional<double> read_window(NodeReader& node, const char* name) {
    const int64_t size = node.opset() >= 25 ? node.integer(name, -1) : -1;
    require(size >= -1, "{} must be -1 or more, not {}", name, size);
    if (size == -1) return std::nullopt;
    return std::min(static_cast<double>(size), 0x1p60);  // so that no position overflows
  }

  Term bias_of_mask(Term mask, Term scores) const {
    Term bias = mask.type() == DType::boolean
                    ? where(mask, scores.number(0), scores.number(minus_infinity))
                    : mask.cast(scores.type());
    if (bias.rank() == 0) return bias.unsqueeze(0);
    const int64_t missing = scores.size(3) - bias.size(-1);
    if (missing > 0 && !(broadcasts_one_key_ && bias.size(-1) == 1)) {
      bias = bias.then(Pad{.amounts = {{0, missing}}, .value = minus_infinity});
    }
    expect_to_fit(bias, "mask", scores);
    return bias;
  }

  std::optional<double> keys_before_;
  std::optional<double> keys_after_;
  bool broadcasts_one_key_;  ///< from opset 24, any mask that is too short is padded
};

/// Each is [batch,heads,sequence,size]. The keys and values follow those of the past.
struct Heads {
  Heads(Tracer& t, int64_t query_heads, int64_t key_heads)
      : queries(split_heads(t.input(input::queries), "Q", query_heads)),
        keys(split_heads(t.input(input::keys), "K", key_heads)),
        values(split_heads(t.input(input::values), "V", key_heads)) {
    require(t.has_input(input::past_keys) == t.has_input(input::past_values),
            "it needs both past_key and past_value, or neither");
    if (t.has_input(input::past_keys)) {
      require(!t.has_input(input::key_counts), "it has both past_key and nonpad_kv_seqlen");
      keys = concat({t.input(input::past_keys), keys}, 2);
      values = concat({t.input(input::past_values), values}, 2);
    }
    const Dims& q = queries.shape();
    const Dims& k = keys.shape();
    const Dims& v = values.shape();
    require(q[0] == k[0] && q[3] == k[3] && (q[1] == k[1] || (k[1] > 0 && q[1] % k[1] == 0)),
            "the heads of K, {}, do not suit those of Q, {}", k, q);
    require(v == Dims{k[0], k[1], k[2], v[3]}, "the heads of V, {}, do not suit those of K, {}", v,
            k);
  }

  Term queries;
  Term keys;
  Term values;
};

/// The softmax is never less precise than float32, so only a wish for float64 changes anything.
bool reads_wish_for_double(NodeReader& node) {
  enum : uint8_t { f32 = 1, f16 = 10, f64 = 11, bf16 = 16 };
  const int64_t code = node.integer("softmax_precision", f32);
  require(code == f32 || code == f16 || code == f64 || code == bf16,
          "softmax_precision is {}, which is no type of float", code);
  return code == f64;
}

Lowering attention(NodeReader& node) {
  const Masking masking(node);
  const int64_t query_heads = node.integer("q_num_heads", 0);
  const int64_t key_heads = node.integer("kv_num_heads", 0);
  const std::optional<float> scale = node.find<float>("scale");
  const float softcap = node.real("softcap", 0);
  const bool in_double = reads_wish_for_double(node);
  const int64_t stage = node.integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage <= 3, "qk_matmul_output_mode must be from 0 to 3, not {}", stage);
  return [=](Tracer& t) {
    const Heads heads(t, query_heads, key_heads);
    const double factor = scale ? *scale : 1 / std::sqrt(heads.queries.size(3));
    const Term scores = grouped_matmul(without_half(heads.queries) * factor,
                                       without_half(heads.keys).transpose({0, 1, 3, 2}));
    const Term capped =
        softcap > 0 ? (scores / softcap).then(Unary::Function::tanh) * softcap : scores;
    const std::optional<Term> bias = masking.bias(t, scores);
    const Term biased = bias ? capped + *bias : capped;
    Term weights =
        biased.cast(in_double ? DType::f64 : scores.type()).then(Softmax{}).cast(scores.type());
    Term y = grouped_matmul(weights, without_half(heads.values));

    // A query that sees no key has NaN for weights, and must have zeros. Its row of y is smaller.
    if (bias && masking.may_hide_all_keys(t) && scores.size(3) > 0) {
      const Term greatest = reduced(Reduce::Function::max, *bias, {-1});
      const Term blind = is_equal(greatest, y.number(minus_infinity));
      y = where(blind, y.number(0), y);
      weights = where(blind, y.number(0), weights);
    }
    const Term q = t.input(input::queries);
    const Term stages[] = {scores, capped, biased, weights};
    return Lowered{join_heads(y.cast(q.type()), q.rank()), heads.keys, heads.values,
                   stages[stage].cast(q.type())};
  };
}

/// [batch,1,sequence,pairs]: the cosines or sines for the heads x, from that input.
Term rotation_table(Tracer& t, size_t index, Term x, int64_t pairs) {
  Term table = t.input(index);
  if (const std::optional<Term> positions = t.optional_input(3)) {
    table = t.emit(Gather{0}, {table, *positions});
  }
  const Dims wanted{x.size(0), x.size(2), pairs};
  require(table.rank() == 3 && table.size(2) == pairs &&
              broadcast_shapes(table.shape(), wanted) == wanted,
          "the cosines and sines of the positions must be {}, not {}", wanted, table.shape());
  return table.unsqueeze(1);
}

Lowering rotary_embedding(NodeReader& node) {
  const bool interleaved = node.flag("interleaved");
  const int64_t heads = node.integer("num_heads", 0);
  const int64_t given_size = node.integer("rotary_embedding_dim", 0);
  return [=](Tracer& t) {
    const int rank = t.input(0).rank();
    const Term x = split_heads(t.input(0), "X", rank == 4 ? 0 : heads);
    const int64_t size = given_size == 0 ? x.size(3) : given_size;
    require(size >= 0 && size <= x.size(3) && size % 2 == 0,
            "it cannot rotate {} elements of a head of {} in pairs", size, x.size(3));
    const int64_t pairs = size / 2;
    const Term cos = rotation_table(t, 1, x, pairs);
    const Term sin = rotation_table(t, 2, x, pairs);
    const Term a = interleaved ? x.slice(3, 0, size, 2) : x.slice(3, 0, pairs);
    const Term b = interleaved ? x.slice(3, 1, size, 2) : x.slice(3, pairs, size);
    Terms parts{a * cos - b * sin, a * sin + b * cos};
    if (interleaved) {
      parts = {concat({parts[0].unsqueeze(4), parts[1].unsqueeze(4)}, 4)
                   .reshape({x.size(0), x.size(1), x.size(2), size})};
    }
    if (size < x.size(3)) parts.push_back(x.slice(3, size));
    return join_heads(concat(parts, 3), rank);
  };
}

}  // namespace

OperatorTable attention_operators() {
  static constexpr OperatorRow rows[] = {
      {"Attention", 3, 7, attention, 4},
      {"RotaryEmbedding", 3, 4, rotary_embedding},
  };
  return rows;
}

}  // namespace tilewise::onnx
