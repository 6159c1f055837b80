// What the attention operators of all domains share. Heads are [batch,heads,sequence,size].
#pragma once

#include <optional>

#include "graph/trace/term.h"

namespace tilewise::onnx {

/// From heads, or from [batch,sequence,heads * size]. A count of 0 heads was left out.
Term split_heads(Term x, const char* name, int64_t heads);
/// Undoes split_heads, for an input of that rank.
Term join_heads(Term x, int rank = 3);

/// The inputs of the primitive Attention.
struct AttentionOperands {
  Term queries;
  Term keys;
  Term values;
  std::optional<Term> mask{};
  std::optional<Term> key_counts{};
};

/// Throws unless the keys suit the queries, and the values suit the keys.
void expect_matching_heads(const AttentionOperands& operands);

Term attend(const Attention& op, const AttentionOperands& operands);

/// Attention as a formula, in float32 or better. It stores the scores, so it is only for what the
/// primitive cannot do.
struct SpelledAttention {
  /// The operands must be valid for `op`. `sinks` has a score for each head, or one for all, which
  /// takes a share of the softmax and has no value.
  SpelledAttention(const Attention& op, const AttentionOperands& operands,
                   std::optional<Term> sinks = std::nullopt, DType softmax_type = DType::f32);

  Term scores;
  Term capped;
  Term masked;
  Term weights;
  Term output;
};

/// [batch or 1,1,sequence,pairs]: the rows of a table of cosines or sines, at positions that are
/// [batch or 1,sequence].
Term rotations_at(Term table, Term positions);
/// [1,count]: positions that count up from one integer.
Term positions_from(Term first, int64_t count);
/// Rotates the first elements of each head, two for each column of the tables.
Term rotated(Term heads, Term cos, Term sin, bool interleaved);

}  // namespace tilewise::onnx
