// What both algorithms of Attention know of its tensors.
#pragma once

#include <algorithm>

#include "backend/backend.h"
#include "cpu/machine.h"
#include "ops/attention.h"

namespace tilewise::cpu {

/// The matrices of one head of queries.
struct Head {
  const float* q;
  const std::byte* k;
  const std::byte* v;
  const std::byte* mask;  ///< or null
  float* output;
  int64_t key_count;
};

/// A group is a head of keys and values. Its members are the heads of queries that share it.
class Heads {
 public:
  Heads(const Machine& machine, const Request& request);

  const Kernels& kernels() const { return *kernels_; }
  Head head(const Call& call, int64_t group, int64_t member) const;
  KeyRange keys_seen_by(const Head& head, int64_t query) const {
    return keys_seen(op, query, shape.queries, head.key_count);
  }
  const std::byte* key_at(const Head& head, int64_t key) const {
    return head.k + key * k_stride * key_bytes;
  }
  const std::byte* value_at(const Head& head, int64_t key) const {
    return head.v + key * v_stride * key_bytes;
  }
  /// Keys and values of 16 bits are widened into the scratch, and others are copied there if they
  /// are wanted with no gaps.
  KeyBlock key_block(const Head& head, KeyRange keys, float* scratch,
                     bool closes_gaps = false) const;
  /// Writes the mask of some queries as floats. False if it hides all those keys from them all.
  bool read_mask(const Head& head, int64_t first_query, int64_t queries, KeyRange keys,
                 float* target, int64_t target_stride) const;

  /// Adds those of the keys that one query sees to its state. `row` has their block, that state,
  /// and what to prefetch.
  void attend(const Head& head, int64_t query, KeyRange keys, AttentionRow row) const;
  /// What the weighted sums of a query are divided by, or nothing if its outputs are zeros.
  std::optional<float> divisor(float total) const;
  /// Writes the outputs of a query, from contiguous sums that may be those outputs.
  void finish(const Head& head, int64_t query, const float* sums, float total) const;

  Attention op;
  AttentionShape shape;
  float scale;
  int64_t key_bytes;  ///< of an element of a key or a value
  int64_t groups = 1;
  int64_t members = 1;
  // From one row to the next.
  int64_t q_stride;
  int64_t k_stride;
  int64_t v_stride;
  int64_t output_stride;
  int64_t mask_stride = 0;

 private:
  /// One of the leading axes, with the strides of the tensors along it.
  struct Axis {
    int64_t groups;
    int64_t members;
    int64_t q;
    int64_t k;
    int64_t v;
    int64_t mask;
    int64_t output;
    int64_t key_counts;
  };

  const Kernels* kernels_;
  SmallVector<Axis, 2> axes_;  // innermost first
  DType key_type_;
  DType mask_type_ = DType::f32;
  DType count_type_ = DType::i64;
  int64_t mask_key_stride_ = 0;
};

/// Narrows a block, which has the keys `all`, to some of those.
inline KeyBlock part_of(KeyBlock block, KeyRange all, KeyRange some) {
  block.count = some.end - some.begin;
  block.k += (some.begin - all.begin) * block.k_stride;
  block.v += (some.begin - all.begin) * block.v_stride;
  return block;
}

inline KeyRange intersection(KeyRange a, KeyRange b) {
  const int64_t begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

/// For many queries, which go through the keys a panel at a time.
Offer tiled_attention_offer(const Machine& machine, const GemmKernel& kernel,
                            const Request& request);
/// For few queries, each of which takes dot products. Threads share out the keys.
Routine configure_dot_attention(const Machine& machine, const Request& request);

}  // namespace tilewise::cpu
