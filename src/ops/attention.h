// The meaning of Attention and RotaryEmbedding, shared by all that implement them.
#pragma once

#include <tilewise/operators.h>

#include <optional>

#include "ops/infer.h"

namespace tilewise {

/// A mask below this replaces its score, which it would swallow anyway unless that is not finite.
inline constexpr float replacing_mask = -1e30F;

/// The sizes of an Attention whose inputs are valid, and where its optional inputs are.
struct AttentionShape {
  explicit AttentionShape(Infos inputs);

  int64_t queries;
  int64_t keys;
  int64_t depth;  ///< of a query or a key
  int64_t width;  ///< of a value
  std::optional<size_t> mask;
  std::optional<size_t> key_counts;
};

float scale_of(const Attention& op, const AttentionShape& shape);

/// The keys [begin, end), where 0 <= begin <= end.
struct KeyRange {
  int64_t begin;
  int64_t end;
};

/// Those that a query sees, given the keys that count. Neither bound falls as the query rises.
KeyRange keys_seen(const Attention& op, int64_t query, int64_t queries, int64_t key_count);

/// The elements that are rotated, in a tensor x.
inline int64_t rotated_size(const RotaryEmbedding& op, const TensorInfo& x) {
  return op.size == 0 ? x.shape.back() : op.size;
}

}  // namespace tilewise
