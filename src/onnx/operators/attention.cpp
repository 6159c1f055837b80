// Attention, and the rotary embedding of positions that goes before it.
#include <algorithm>
#include <cmath>

#include "core/element.h"
#include "core/fail.h"
#include "core/strides.h"
#include "onnx/operators/attention_heads.h"
#include "onnx/operators/formulas.h"
#include "onnx/operators/operators.h"

namespace tilewise::onnx {
namespace {

// The inputs of Attention, in ONNX's order.
namespace input {
enum : uint8_t { queries, keys, values, mask, past_keys, past_values, key_counts };
}

std::optional<int64_t> read_window(NodeReader& node, const char* name) {
  const int64_t size = node.opset() >= 25 ? node.integer(name, -1) : -1;
  require(size >= -1, "{} must be -1 or more, not {}", name, size);
  return size == -1 ? std::nullopt : std::optional(size);
}

DType read_softmax_type(NodeReader& node) {
  const DType type = dtype_from(node.integer("softmax_precision", 1));
  require(is_float(type), "softmax_precision is {}, which is no type of float", type);
  return type;
}

class StandardAttention {
 public:
  explicit StandardAttention(NodeReader& node)
      : op_{.scale = node.find<float>("scale"),
            .soft_cap = std::max(0.0F, node.real("softcap", 0)),
            .keys_before = read_window(node, "left_window_size"),
            .keys_after = read_window(node, "right_window_size")},
        query_heads_(node.integer("q_num_heads", 0)),
        key_heads_(node.integer("kv_num_heads", 0)),
        softmax_type_(read_softmax_type(node)),
        stage_(node.integer("qk_matmul_output_mode", 0)),
        gives_scores_(node.has_output(3)),
        broadcasts_one_key_(node.opset() < 24) {
    if (node.flag("is_causal")) op_.keys_after = 0;
    require(stage_ >= 0 && stage_ <= 3, "qk_matmul_output_mode must be from 0 to 3, not {}",
            stage_);
  }

  Lowered operator()(Tracer& t) const {
    const Term q = t.input(input::queries);
    const AttentionOperands present = heads_with_past(t);
    const AttentionOperands operands = with_masks(t, in_one_type(present));
    Attention op = op_;
    if (!operands.key_counts && (op.keys_before || op.keys_after)) {
      const int64_t past = t.has_input(input::past_keys) ? t.input(input::past_keys).size(2) : 0;
      if (past != operands.keys.size(2) - operands.queries.size(2)) op.first_position = past;
    }
    Term y = attend(op, operands);
    Term scores = y;
    // The softmax is never less precise than float32, so only float64 changes anything.
    const bool widens_softmax = softmax_type_ == DType::f64 && y.type() != DType::f64;
    if (gives_scores_ || widens_softmax) {
      const SpelledAttention spelled(op, operands, std::nullopt, softmax_type_);
      const Term stages[] = {spelled.scores, spelled.capped, spelled.masked, spelled.weights};
      scores = stages[stage_].cast(q.type());
      if (widens_softmax) y = spelled.output;
    }
    return {join_heads(y.cast(q.type()), q.rank()), present.keys, present.values, scores};
  }

 private:
  AttentionOperands heads_with_past(Tracer& t) const {
    AttentionOperands heads{split_heads(t.input(input::queries), "Q", query_heads_),
                            split_heads(t.input(input::keys), "K", key_heads_),
                            split_heads(t.input(input::values), "V", key_heads_)};
    require(t.has_input(input::past_keys) == t.has_input(input::past_values),
            "it needs both past_key and past_value, or neither");
    if (t.has_input(input::past_keys)) {
      require(!t.has_input(input::key_counts), "it has both past_key and nonpad_kv_seqlen");
      heads.keys = concat({t.input(input::past_keys), heads.keys}, 2);
      heads.values = concat({t.input(input::past_values), heads.values}, 2);
    }
    expect_matching_heads(heads);
    return heads;
  }

  /// The values may have a type of their own.
  static AttentionOperands in_one_type(const AttentionOperands& heads) {
    if (heads.queries.type() == heads.values.type()) return heads;
    const Term queries = without_half(heads.queries);
    return {queries, without_half(heads.keys), without_half(heads.values).cast(queries.type())};
  }

  AttentionOperands with_masks(Tracer& t, AttentionOperands operands) const {
    const Term q = operands.queries;
    if (const std::optional<Term> counts = t.optional_input(input::key_counts)) {
      require(counts->type() == DType::i64 && counts->shape() == Dims{q.size(0)},
              "nonpad_kv_seqlen must be int64[{}], not {}", q.size(0), counts->info());
      operands.key_counts = counts;
    }
    if (!t.has_input(input::mask)) return operands;
    Term mask = t.input(input::mask);
    const bool is_bool = mask.type() == DType::boolean;
    if (!is_bool) mask = mask.cast(q.type());
    const int64_t missing = mask.rank() == 0 ? 0 : operands.keys.size(2) - mask.size(-1);
    if (missing > 0 && !(broadcasts_one_key_ && mask.size(-1) == 1)) {
      const Scalar hidden = is_bool ? Scalar(int64_t{0}) : Scalar(-HUGE_VAL);
      mask = mask.then(Pad{.amounts = {{0, missing}}, .value = hidden});
    }
    operands.mask = mask;
    return operands;
  }

  Attention op_;
  int64_t query_heads_;
  int64_t key_heads_;
  DType softmax_type_;
  int64_t stage_;
  bool gives_scores_;
  bool broadcasts_one_key_;  ///< from opset 24, any mask that is too short is padded
};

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
    const Term cos = rotation_table(t, 1, x, size / 2);
    const Term sin = rotation_table(t, 2, x, size / 2);
    return join_heads(rotated(x, cos, sin, interleaved), rank);
  };
}

}  // namespace

OperatorTable attention_operators() {
  static constexpr OperatorRow rows[] = {
      {"Attention", 3, 7, [](NodeReader& node) -> Lowering { return StandardAttention(node); }, 4},
      {"RotaryEmbedding", 3, 4, rotary_embedding},
  };
  return rows;
}

}  // namespace tilewise::onnx
