// GroupQueryAttention: the attention of a decoder, with its rotary embedding and its KV cache.
//
// Each sequence of the batch has seqlens_k + 1 keys, of which the new ones are the last. The
// longest has total_sequence_length. If that is the number of new tokens, they are a first prompt,
// which starts at position 0 and is padded on the right.
#include <algorithm>

#include "core/arithmetic.h"
#include "core/element.h"
#include "onnx/operators/attention_heads.h"
#include "onnx/operators/formulas.h"
#include "onnx/operators/operators.h"
#include "onnx/reader/scope.h"

namespace tilewise::onnx {
namespace {

// The inputs in ONNX Runtime's order, and then those that nodes of their own prepare.
namespace gqa {
enum : uint8_t {
  queries,
  keys,
  values,
  past_keys,
  past_values,
  last_positions,
  total_length,
  cos_table,
  sin_table,
  position_ids,
  bias,
  sinks,
  key_scale,
  value_scale,
  query_norm,
  key_norm,
  query_lengths,
  key_counts,
  full_key_counts,
  cos_rows,
  sin_rows,
};
}

int64_t total_length_of(Term total) {
  require(is_integer(total.type()) && total.elements() == 1,
          "total_sequence_length must be one integer, not {}", total.info());
  return total.integer();
}

Term last_positions_of(Term seqlens) {
  require(seqlens.type() == DType::i32, "seqlens_k must be int32, not {}", seqlens.type());
  return seqlens.reshape({seqlens.elements()});
}

/// [batch,tokens]: where the new tokens go, unless they are a first prompt.
Term new_positions(Term seqlens, int64_t tokens) {
  const Term last = last_positions_of(seqlens).unsqueeze(1);
  if (tokens == 1) return last;
  return last + (last.tracer().indices(tokens) - static_cast<double>(tokens - 1)).cast(DType::i32);
}

/// Whether every sequence has that length. By the definition of total_sequence_length, a lone
/// sequence has.
bool are_all_full(Term seqlens, int64_t total) {
  if (!seqlens.is_constant()) return seqlens.elements() == 1;
  return std::ranges::count(integers_of(seqlens), total - 1) == seqlens.elements();
}

/// From seqlens_k and total_sequence_length, the key counts of sequences that must all be full. The
/// Gather fails in the run if one is not.
Lowered checked_key_counts(Tracer& t) {
  const Term last = last_positions_of(t.input(0));
  if (last.is_constant()) return last + 1;
  const Term total = t.scalar(DType::i32, static_cast<double>(total_length_of(t.input(1))));
  const Term index = where(is_equal(last, total - 1), total.number(0), total.number(1));
  return t.emit(Gather{0}, {total.unsqueeze(0), index});
}

/// The inputs that decide the angles of the new tokens.
struct RotaryInputs {
  Term seqlens;
  Term total;
  Term cos;
  Term sin;
  std::optional<Term> position_ids;
};

Terms new_rotations(const RotaryInputs& in, int64_t tokens) {
  Tracer& t = in.cos.tracer();
  const bool is_first_prompt = total_length_of(in.total) == tokens;
  const auto positions = [&] {
    if (!in.position_ids)
      return is_first_prompt ? t.indices(tokens).unsqueeze(0) : new_positions(in.seqlens, tokens);
    const Term ids = *in.position_ids;
    require(ids.rank() == 2 && (is_first_prompt ? ids.elements() > 0 : ids.size(1) == tokens),
            "position_ids must be [batch,{}], not {}", tokens, ids.shape());
    return is_first_prompt ? positions_from(ids.slice(0, 0, 1).slice(1, 0, 1), tokens) : ids;
  }();
  return {rotations_at(in.cos, positions), rotations_at(in.sin, positions)};
}

/// A cache of that length, with zeros after these keys or values.
Term extended_to(int64_t length, Term x) {
  const int64_t missing = length - x.size(2);
  return missing == 0 ? x : x.then(Pad{.amounts = {{0, missing}, {0, 0}}});
}

class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(NodeReader& node)
      : op_{.soft_cap = node.real("softcap", 0)},
        query_heads_(node.required_integer("num_heads")),
        key_heads_(node.required_integer("kv_num_heads")),
        rotates_(node.flag("do_rotary")),
        interleaved_(node.flag("rotary_interleaved")),
        is_smooth_(node.integer("smooth_softmax", 0) == 1),
        scores_stage_(node.has_output(3) ? node.integer("qk_output", 0) : 0) {
    require(key_heads_ > 0 && query_heads_ > 0 && query_heads_ % key_heads_ == 0,
            "num_heads, {}, must be a positive multiple of kv_num_heads, {}", query_heads_,
            key_heads_);
    node.ignore("qk_output");
    require(!node.has_output(3) || scores_stage_ == 1 || scores_stage_ == 2,
            "qk_output must be 1 or 2 for the output of the scores, not {}", scores_stage_);
    if (const float scale = node.real("scale", 0); scale != 0) op_.scale = scale;
    if (node.flag("causal", true)) op_.keys_after = 0;
    const int64_t window = node.integer("local_window_size", -1);
    require(window == -1 || (window > 0 && op_.keys_after),
            "local_window_size must be -1 or, for causal attention, positive, not {}", window);
    if (window > 0) op_.keys_before = window - 1;
    const float epsilon = node.real("qk_norm_epsilon", 1e-6F);
    query_epsilon_ = node.real("q_norm_epsilon", epsilon);
    key_epsilon_ = node.real("k_norm_epsilon", epsilon);
    node.node().inputs.resize(gqa::sin_rows + 1);
    refuse_other_caches(node);
    node.needs_elements(gqa::total_length);
    add_shared_nodes(node);
  }

  Lowered operator()(Tracer& t) const {
    AttentionOperands operands = new_heads(t);
    const Term q = operands.queries;
    const int64_t total = total_length_of(t.input(gqa::total_length));
    require(total >= q.size(2), "total_sequence_length is {}, but there are {} new tokens", total,
            q.size(2));
    require(t.input(gqa::key_counts).elements() == q.size(0), "seqlens_k must be [{}], not {}",
            q.size(0), t.input(gqa::last_positions).shape());
    const Terms present = update_cache(t, operands, total);
    operands.keys = present[0].slice(2, 0, total);
    operands.values = present[1].slice(2, 0, total);
    if (const std::optional<Term> bias = t.optional_input(gqa::bias)) {
      require(bias->rank() == 4, "attention_bias must have 4 axes, not {}", bias->shape());
      operands.mask = bias->slice(3, 0, total);
    }
    Attention op = op_;
    if (total == q.size(2)) op.first_position = 0;

    Term y = attend(op, operands);
    Term scores = y;
    const std::optional<Term> sinks = sinks_of(t);
    if (sinks || scores_stage_ != 0) {
      const SpelledAttention spelled(op, operands, sinks);
      if (sinks) y = spelled.output.cast(q.type());
      scores = (scores_stage_ == 1 ? spelled.masked : spelled.weights).cast(q.type());
    }
    return {join_heads(y), present[0], present[1], scores};
  }

 private:
  static void refuse_other_caches(NodeReader& node) {
    const std::vector<Value>& inputs = node.node().inputs;
    const auto is_plain = [&](const char* name) {
      return node.choice(name, {"NONE", "PER_TENSOR", "PER_CHANNEL"}) == 0;
    };
    node.ignore("kv_cache_bit_width");
    require_supported(is_plain("k_quant_type") && is_plain("v_quant_type") &&
                          inputs[gqa::key_scale] == Value{} && inputs[gqa::value_scale] == Value{},
                      "a quantised KV cache is not supported");
    require_supported(!node.flag("sliding_window_cache"), "sliding_window_cache is not supported");
    require_supported(inputs[gqa::query_lengths] == Value{}, "query_seqlens is not supported");
  }

  /// The key counts and the angles are the same in all layers, so they are computed once.
  void add_shared_nodes(NodeReader& node) const {
    std::vector<Value>& in = node.node().inputs;
    const auto shared = [&](std::string name, Node helper, size_t outputs) {
      helper.kind = node.node().kind;
      helper.name = std::move(name);
      return node.scope().add_shared_helper(std::move(helper), outputs);
    };
    const Value seqlens = in[gqa::last_positions];
    const Value total = in[gqa::total_length];
    require(seqlens != Value{} && total != Value{}, "it needs seqlens_k and total_sequence_length");
    const auto counts = [](Tracer& t) { return last_positions_of(t.input(0)) + 1; };
    in[gqa::key_counts] = shared("seqlens_k + 1", {{}, {}, counts, {seqlens}, {}}, 1)[0];
    in[gqa::full_key_counts] =
        shared("check that seqlens_k of a lone sequence is total_sequence_length - 1",
               {{}, {}, checked_key_counts, {seqlens, total}, {}, {1}}, 1)[0];
    if (!rotates_) return;

    require(in[gqa::cos_table] != Value{} && in[gqa::sin_table] != Value{},
            "do_rotary needs cos_cache and sin_cache");
    const auto rotations = [](Tracer& t) {
      return new_rotations({t.input(0), t.input(1), t.input(2), t.input(3), t.optional_input(4)},
                           t.input(5).size(1));
    };
    const std::vector<Value> sources{
        seqlens,         total, in[gqa::cos_table], in[gqa::sin_table], in[gqa::position_ids],
        in[gqa::queries]};
    const std::vector<Value> rows =
        shared("rows of cos_cache and sin_cache", {{}, {}, rotations, sources, {}, {1}, 5}, 2);
    in[gqa::cos_rows] = rows[0];
    in[gqa::sin_rows] = rows[1];
  }

  AttentionOperands split(Tracer& t) const {
    const Term q = t.input(gqa::queries);
    require(q.rank() == 3, "the query must be [batch,sequence,hidden], not {}", q.shape());
    require(t.has_input(gqa::keys) == t.has_input(gqa::values),
            "it needs both key and value, or neither");
    if (t.has_input(gqa::keys)) {
      return {split_heads(q, "the query", query_heads_),
              split_heads(t.input(gqa::keys), "the key", key_heads_),
              split_heads(t.input(gqa::values), "the value", key_heads_)};
    }
    const int64_t first_value = checked_add(query_heads_, key_heads_);
    const Term all = split_heads(q, "the packed query", checked_add(first_value, key_heads_));
    return {all.slice(1, 0, query_heads_), all.slice(1, query_heads_, first_value),
            all.slice(1, first_value)};
  }

  /// The heads of the new tokens, normalised and rotated.
  AttentionOperands new_heads(Tracer& t) const {
    AttentionOperands heads = split(t);
    expect_matching_heads(heads);
    const int64_t tokens = heads.queries.size(2);
    require_supported(heads.keys.size(2) == tokens, "it has {} queries, but {} new keys", tokens,
                      heads.keys.size(2));
    if (const std::optional<Term> scale = t.optional_input(gqa::query_norm))
      heads.queries = t.emit(LayerNorm{-1, query_epsilon_, true}, {heads.queries, *scale});
    if (const std::optional<Term> scale = t.optional_input(gqa::key_norm))
      heads.keys = t.emit(LayerNorm{-1, key_epsilon_, true}, {heads.keys, *scale});
    if (!rotates_) return heads;

    Terms rows{t.input(gqa::cos_rows), t.input(gqa::sin_rows)};
    if (rows[0].size(2) != tokens) {  // The shared rows are for the tokens of the first layer.
      rows = new_rotations(
          {t.input(gqa::last_positions), t.input(gqa::total_length), t.input(gqa::cos_table),
           t.input(gqa::sin_table), t.optional_input(gqa::position_ids)},
          tokens);
    }
    heads.queries = rotated(heads.queries, rows[0], rows[1], interleaved_);
    heads.keys = rotated(heads.keys, rows[0], rows[1], interleaved_);
    return heads;
  }

  /// Gives the present keys and values, and sets the key counts.
  static Terms update_cache(Tracer& t, AttentionOperands& heads, int64_t total) {
    const int64_t tokens = heads.keys.size(2);
    heads.key_counts = t.input(gqa::key_counts);
    if (!t.has_input(gqa::past_keys) && !t.has_input(gqa::past_values)) {
      require(total == tokens, "total_sequence_length is {}, but it has {} tokens and no past",
              total, tokens);
      return {heads.keys, heads.values};
    }
    const Term past_keys = t.input(gqa::past_keys);
    const Term past_values = t.input(gqa::past_values);
    const int64_t past = past_keys.rank() == 4 ? past_keys.size(2) : 0;
    const auto expect_past = [&](Term given, Term fresh) {
      const Dims wanted{fresh.size(0), fresh.size(1), past, fresh.size(3)};
      require(given.shape() == wanted && given.type() == fresh.type(),
              "the past must be {}{}, not {}", fresh.type(), wanted, given.info());
    };
    expect_past(past_keys, heads.keys);
    expect_past(past_values, heads.values);
    require(total - tokens <= past,
            "total_sequence_length is {}, but it has {} tokens and a past of {}", total, tokens,
            past);

    // In a batch, a shorter sequence has its new tokens before the end of the past.
    if (past == total - tokens &&
        (past == 0 || are_all_full(t.input(gqa::last_positions), total))) {
      if (past > 0) heads.key_counts = t.input(gqa::full_key_counts);
      return {concat({past_keys, heads.keys}, 2), concat({past_values, heads.values}, 2)};
    }
    const int64_t length = std::max(past, total);
    if (total == tokens)
      return {extended_to(length, heads.keys), extended_to(length, heads.values)};

    const Term positions =
        new_positions(t.input(gqa::last_positions), tokens).unsqueeze(1).unsqueeze(3);
    const Term is_filled =
        is_less(t.indices(past).cast(DType::i32).unsqueeze(1), positions.slice(2, 0, 1));
    const auto updated = [&](Term old, Term fresh) {
      const Term kept = extended_to(length, where(is_filled, old, old.number(0)));
      return t.emit(ScatterElements{2}, {kept, positions.expand(fresh.shape()), fresh});
    };
    return {updated(past_keys, heads.keys), updated(past_values, heads.values)};
  }

  /// A smooth softmax has a sink of 0.
  std::optional<Term> sinks_of(Tracer& t) const {
    if (!t.has_input(gqa::sinks))
      return is_smooth_ ? std::optional(t.scalar(DType::f32, 0)) : std::nullopt;
    const Term sinks = t.input(gqa::sinks);
    require(sinks.shape() == Dims{query_heads_}, "head_sink must be [{}], not {}", query_heads_,
            sinks.shape());
    return sinks;
  }

  Attention op_;
  int64_t query_heads_;
  int64_t key_heads_;
  bool rotates_;
  bool interleaved_;
  bool is_smooth_;
  int64_t scores_stage_;  // 1 before the softmax, 2 after it, and 0 for no such output
  float query_epsilon_;
  float key_epsilon_;
};

}  // namespace

OperatorTable group_query_operators() {
  static constexpr OperatorRow rows[] = {
      {"GroupQueryAttention", 7, 17,
       [](NodeReader& node) -> Lowering { return GroupQueryAttention(node); }, 4},
  };
  return rows;
}

}  // namespace tilewise::onnx
