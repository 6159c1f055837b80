// Attention, QAttention, MultiHeadAttention and RotaryEmbedding, as ONNX Runtime's optimiser for
// transformers writes them.
#include <algorithm>

#include "core/arithmetic.h"
#include "core/element.h"
#include "onnx/operators/attention_heads.h"
#include "onnx/operators/formulas.h"
#include "onnx/operators/operators.h"
#include "onnx/operators/scaled_products.h"
#include "onnx/reader/scope.h"

namespace tilewise::onnx {
namespace {

constexpr float usual_filter_value = -10000;

/// The attributes that the three attention operators share, and their forms of a mask.
class HeadOptions {
 public:
  explicit HeadOptions(NodeReader& node)
      : heads_(node.required_integer("num_heads")),
        scale_(node.real("scale", 0)),
        filter_value_(node.real("mask_filter_value", usual_filter_value)),
        is_causal_(node.flag("unidirectional")) {
    require(heads_ > 0, "num_heads must be positive, not {}", heads_);
  }

  int64_t heads() const { return heads_; }

  /// Adds the masks to the operands, whose keys begin with `past` earlier ones.
  Attention prepare(AttentionOperands& operands, int64_t past, std::optional<Term> mask,
                    std::optional<Term> bias) const {
    expect_matching_heads(operands);
    if (mask) add_mask(operands, *mask, past);
    if (bias) {
      require(bias->rank() == 4, "attention_bias must have 4 axes, not {}", bias->shape());
      operands.mask = operands.mask ? *operands.mask + *bias : *bias;
    }
    Attention op;
    if (scale_ != 0) op.scale = scale_;
    if (is_causal_ && operands.queries.size(2) > 1) {
      op.keys_after = 0;
      op.first_position = past;
    }
    return op;
  }

 private:
  void add_mask(AttentionOperands& operands, Term mask, int64_t past) const {
    require(mask.type() == DType::i32, "the mask must be int32, not {}", mask.type());
    const Term q = operands.queries;
    const int64_t batch = q.size(0);
    // Three lists begin with the lengths. The other two locate the sequences in a packed batch.
    if (mask.rank() == 1 && mask.size(0) % 3 == 2 && mask.size(0) / 3 == batch)
      mask = mask.slice(0, 0, batch);
    if (mask.shape() == Dims{batch} && filter_value_ <= usual_filter_value) {
      operands.key_counts = mask;
      return;
    }
    constexpr float lowest_half = -65504;
    const float hidden =
        q.type() == DType::f16 ? std::max(filter_value_, lowest_half) : filter_value_;
    operands.mask =
        where(visible_keys(mask, q, operands.keys.size(2), past), q.number(0), q.number(hidden));
  }

  /// A bool that broadcasts to the scores.
  static Term visible_keys(Term mask, Term q, int64_t keys, int64_t past) {
    const int64_t batch = q.size(0);
    if (mask.rank() == 1) {
      const bool has_starts = mask.size(0) != batch;
      require(!has_starts || mask.size(0) - batch == batch,
              "a mask of lengths must have 1 or 2 for each of {} sequences, not {}", batch,
              mask.size(0));
      const Term positions = q.tracer().indices(keys).cast(DType::i32);
      const Term before_end = is_less(positions, lying_along(mask.slice(0, 0, batch), 0, 4));
      if (!has_starts) return before_end;
      return combine(Binary::Function::bit_and, before_end,
                     is_at_most(lying_along(mask.slice(0, batch), 0, 4), positions));
    }
    require(mask.rank() >= 2 && mask.rank() <= 4, "the mask must have 1 to 4 axes, not {}",
            mask.shape());
    // With 4 axes it is for the longest sequence that the model takes.
    if (mask.rank() == 4) mask = mask.slice(2, past, past + q.size(2)).slice(3, 0, keys);
    while (mask.rank() < 4) mask = mask.unsqueeze(1);
    return is_less(mask.number(0), mask);
  }

  int64_t heads_;
  float scale_;
  float filter_value_;
  bool is_causal_;
};

/// Attention and QAttention after their projection. The past and the present stack keys and values.
class SelfAttention {
 public:
  explicit SelfAttention(NodeReader& node)
      : options_(node),
        widths_(node.find<Integers>("qkv_hidden_sizes").value_or(Integers{})),
        gives_present_(node.has_output(1)) {
    require(widths_.empty() || (widths_.size() == 3 && std::ranges::min(widths_) > 0),
            "qkv_hidden_sizes must be 3 positive sizes");
    node.ignore("rotary_embedding_dim");
    require_supported(!node.flag("do_rotary"), "do_rotary is not supported");
    require_supported(!node.flag("past_present_share_buffer"),
                      "past_present_share_buffer is not supported");
  }

  Lowered operator()(Term projected, std::optional<Term> mask, std::optional<Term> past,
                     std::optional<Term> bias) const {
    AttentionOperands operands = split(projected);
    Term present = projected;
    if (past || gives_present_)
      present = concat({operands.keys.unsqueeze(0), operands.values.unsqueeze(0)}, 0);
    if (past) {
      present = concat({*past, present}, 3);
      operands.keys = present.select(0, 0);
      operands.values = present.select(0, 1);
    }
    const Attention op = options_.prepare(operands, past ? past->size(3) : 0, mask, bias);
    return {join_heads(attend(op, operands)), present};
  }

 private:
  AttentionOperands split(Term projected) const {
    require(projected.rank() == 3, "the input must be [batch,sequence,hidden]");
    const int64_t columns = projected.size(2);
    const Integers widths = widths_.empty() ? Integers(3, columns / 3) : widths_;
    const int64_t first_value = checked_add(widths[0], widths[1]);
    require(checked_add(first_value, widths[2]) == columns,
            "the weights have {} columns, which are not {} for Q, K and V", columns, Dims(widths));
    return {split_heads(projected.slice(2, 0, widths[0]), "Q", options_.heads()),
            split_heads(projected.slice(2, widths[0], first_value), "K", options_.heads()),
            split_heads(projected.slice(2, first_value), "V", options_.heads())};
  }

  HeadOptions options_;
  Integers widths_;
  bool gives_present_;
};

Lowering projected_attention(NodeReader& node) {
  return [attention = SelfAttention(node)](Tracer& t) {
    Terms factors{t.input(0), t.input(1)};
    require(factors[1].rank() == 2, "the weights must be a matrix, not {}", factors[1].shape());
    if (t.has_input(2)) factors.push_back(t.input(2));
    return attention(t.emit(MatMul{}, factors), t.optional_input(3), t.optional_input(4),
                     t.optional_input(5));
  };
}

/// The projection is a node of its own, so that it can fuse with a DynamicQuantizeLinear.
Lowering quantized_attention(NodeReader& node) {
  std::vector<Value>& in = node.node().inputs;
  in.resize(9);
  Node projection{"MatMulIntegerToFloat",
                  node.node().name,
                  scaled_integer_product,
                  {in[0], in[1], in[3], in[4], in[6], in[7], in[2]},
                  {}};
  in = {node.scope().add_helper(std::move(projection), 1)[0], in[5], in[8]};
  return [attention = SelfAttention(node)](Tracer& t) {
    return attention(t.input(0), t.optional_input(1), t.optional_input(2), std::nullopt);
  };
}

/// One of the tensors that are packed as [batch,sequence,heads,count,size], as heads.
Term packed_part(Term packed, int64_t heads, int64_t count, int64_t index) {
  require(packed.rank() == 5 && packed.size(2) == heads && packed.size(3) == count,
          "a packed input must be [batch,sequence,{},{},size], not {}", heads, count,
          packed.shape());
  return packed.select(3, index).transpose({0, 2, 1, 3});
}

/// The heads of MultiHeadAttention's query, key and value, with their bias.
AttentionOperands given_heads(Tracer& t, int64_t heads) {
  const Term first = t.input(0);
  Terms parts;
  if (!t.has_input(1)) {
    for (const int index : {0, 1, 2}) parts.push_back(packed_part(first, heads, 3, index));
  } else {
    require(first.rank() == 3, "the query must be [batch,sequence,hidden], not {}", first.shape());
    parts.push_back(first);
    for (const int index : {0, 1})
      parts.push_back(t.has_input(2) ? t.input(1 + index)
                                     : packed_part(t.input(1), heads, 2, index));
  }
  const char* const names[] = {"the query", "the key", "the value"};
  const std::optional<Term> bias = t.optional_input(3);
  int64_t start = 0;
  for (size_t index = 0; index < parts.size(); ++index) {
    Term& part = parts[index];
    const int64_t size = split_heads(part, names[index], heads).size(3);
    const int64_t stop = checked_add(start, checked_multiply(heads, size));
    // Keys and values that come as heads are an earlier call's, and have their bias already.
    if (bias && !(t.has_input(2) && part.rank() == 4)) {
      require(bias->rank() == 1 && (index < 2 ? bias->size(0) >= stop : bias->size(0) == stop),
              "the bias {} must join those of the query, the key and the value", bias->shape());
      const Term own = bias->slice(0, start, stop);
      part = part + (part.rank() == 4 ? own.reshape({heads, 1, size}) : own);
    }
    part = split_heads(part, names[index], heads);
    start = stop;
  }
  return {parts[0], parts[1], parts[2]};
}

Lowering multi_head_attention(NodeReader& node) {
  const HeadOptions options(node);
  const bool gives_scores = node.has_output(3);
  std::vector<Value>& inputs = node.node().inputs;
  inputs.resize(10);
  require_supported(inputs[8] == Value{} && inputs[9] == Value{},
                    "past_sequence_length and cache_indirection are not supported");
  return [=](Tracer& t) -> Lowered {
    AttentionOperands operands = given_heads(t, options.heads());
    require(t.has_input(6) == t.has_input(7), "it needs both past_key and past_value, or neither");
    int64_t past = 0;
    if (t.has_input(6)) {
      operands.keys = concat({t.input(6), operands.keys}, 2);
      operands.values = concat({t.input(7), operands.values}, 2);
      past = t.input(6).size(2);
    }
    const Attention op = options.prepare(operands, past, t.optional_input(4), t.optional_input(5));
    const Term y = join_heads(attend(op, operands));
    return {y, operands.keys, operands.values,
            gives_scores ? SpelledAttention(op, operands).masked.cast(y.type()) : y};
  };
}

Lowering rotary_embedding_at_positions(NodeReader& node) {
  const bool interleaved = node.flag("interleaved");
  const int64_t head_count = node.integer("num_heads", 0);
  const int64_t given_size = node.integer("rotary_embedding_dim", 0);
  node.ignore("is_packed_batching");  // It only allows a sequence to be longer than the tables.
  require_supported(node.real("scale", 1) == 1, "a scale other than 1 is not supported");
  return [=](Tracer& t) {
    const Term x = t.input(0);
    const Term cos = t.input(2);
    require(cos.rank() == 2 && cos.size(1) > 0, "cos_cache must be [positions,pairs], not {}",
            cos.shape());
    const int64_t size = checked_multiply(2, cos.size(1));
    require(given_size == 0 || given_size == size,
            "rotary_embedding_dim is {}, but cos_cache is for {}", given_size, size);
    const bool counts_heads = x.rank() == 3 && given_size == 0;
    require(!counts_heads || x.size(2) % size == 0, "the input {} cannot have heads of {}",
            x.shape(), size);
    const Term heads = split_heads(x, "the input",
                                   counts_heads    ? x.size(2) / size
                                   : x.rank() == 3 ? head_count
                                                   : 0);
    Term positions = t.input(1);
    if (positions.rank() < 2 && positions.elements() == 1)
      positions = positions_from(positions, heads.size(2));
    const Term cos_rows = rotations_at(cos, positions);
    const Term sin_rows = rotations_at(t.input(3), positions);
    return join_heads(rotated(heads, cos_rows, sin_rows, interleaved), x.rank());
  };
}

}  // namespace

OperatorTable multi_head_operators() {
  static constexpr OperatorRow rows[] = {
      {"Attention", 2, 7, projected_attention, 2},
      {"MultiHeadAttention", 1, 10, multi_head_attention, 4},
      {"QAttention", 5, 9, quantized_attention, 2},
      {"RotaryEmbedding", 4, 4, rotary_embedding_at_positions},
  };
  return rows;
}

}  // namespace tilewise::onnx
