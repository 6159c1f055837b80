// Attention for few queries, as in a decoder. A task takes a part of the keys of one group, and
// gives each block of those to all the group's queries while it is in the cache.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "cpu/attention/heads.h"

namespace tilewise::cpu {
namespace {

class DotAttention {
 public:
  DotAttention(const Machine& machine, const Request& request)
      : machine_(&machine),
        heads_(machine, request),
        rows_(heads_.members * heads_.shape.queries),
        state_floats_(2 + heads_.shape.width) {
    // The parts follow from the shapes alone, so that the bits do not depend on the threads.
    constexpr int64_t shortest_part = 4 * row_block_keys;
    constexpr int64_t wanted_tasks = 48;
    const int64_t keys = heads_.shape.keys;
    const int64_t parts =
        std::min(ceil_div(keys, shortest_part), ceil_div(wanted_tasks, heads_.groups));
    part_keys_ = round_up(ceil_div(keys, parts), row_block_keys);
    parts_ = ceil_div(keys, part_keys_);
    states_ = workspace_.add<float>(checked_multiply(rows_, state_floats_),
                                    parts_ > 1 ? heads_.groups * parts_ : machine.threads());
    const int64_t block_floats = row_block_keys * (heads_.shape.depth + heads_.shape.width);
    widened_ = workspace_.add<float>(heads_.key_bytes == 2 ? block_floats : 0, machine.threads());
  }

  int64_t workspace_bytes() const { return workspace_.bytes(); }

  void operator()(const Call& call) const {
    machine_->pool.parallel_for(heads_.groups * parts_, [&](int64_t task, int worker) {
      const int64_t copy = parts_ > 1 ? task : worker;
      attend_part(call, task / parts_, task % parts_, states_.in(call.workspace, copy),
                  widened_.in(call.workspace, worker));
      if (parts_ == 1) merge_parts(call, task, copy);
    });
    if (parts_ == 1) return;
    machine_->pool.parallel_for(heads_.groups, [&](int64_t group, int /*worker*/) {
      merge_parts(call, group, group * parts_);
    });
  }

 private:
  SoftmaxState state_of(float* states, int64_t row) const {
    float* first = states + row * state_floats_;
    return {first, first + 1, first + 2};
  }

  void attend_part(const Call& call, int64_t group, int64_t part, float* states,
                   float* widened) const {
    const AttentionShape& shape = heads_.shape;
    std::fill_n(states, rows_ * state_floats_, 0.0F);
    for (int64_t row = 0; row < rows_; ++row) *state_of(states, row).largest = -FLT_MAX;

    // Each query prefetches its share of the next block.
    const bool is_contiguous = heads_.k_stride == shape.depth && heads_.v_stride == shape.width;
    const int64_t step =
        is_contiguous ? ceil_div(heads_.key_bytes * heads_.kernels().lanes, rows_) : 0;
    const int64_t end = std::min((part + 1) * part_keys_, shape.keys);
    const Head first_head = heads_.head(call, group, 0);
    for (int64_t first = part * part_keys_; first < end; first += row_block_keys) {
      const KeyRange keys{first, std::min(first + row_block_keys, end)};
      const KeyBlock block = heads_.key_block(first_head, keys, widened);
      for (int64_t member = 0; member < heads_.members; ++member) {
        const Head head = heads_.head(call, group, member);
        for (int64_t query = 0; query < shape.queries; ++query) {
          const int64_t row = member * shape.queries + query;
          const int64_t share = row * row_block_keys / rows_;
          heads_.attend(head, query, keys,
                        {.keys = block,
                         .state = state_of(states, row),
                         .v_ahead = heads_.value_at(head, keys.end + share),
                         .k_ahead = heads_.key_at(head, keys.end + share),
                         .prefetch_step = step});
        }
      }
    }
  }

  void merge_parts(const Call& call, int64_t group, int64_t first_copy) const {
    const int64_t queries = heads_.shape.queries;
    for (int64_t row = 0; row < rows_; ++row) {
      const SoftmaxState all = state_of(states_.in(call.workspace, first_copy), row);
      for (int64_t part = 1; part < parts_; ++part) {
        const SoftmaxState more = state_of(states_.in(call.workspace, first_copy + part), row);
        const float largest = std::max(*all.largest, *more.largest);
        const float old_factor = std::exp(*all.largest - largest);
        const float new_factor = std::exp(*more.largest - largest);
        *all.largest = largest;
        *all.total = *all.total * old_factor + *more.total * new_factor;
        for (int64_t e = 0; e < heads_.shape.width; ++e)
          all.sums[e] = all.sums[e] * old_factor + more.sums[e] * new_factor;
      }
      heads_.finish(heads_.head(call, group, row / queries), row % queries, all.sums, *all.total);
    }
  }

  const Machine* machine_;
  Heads heads_;
  int64_t rows_;  // the queries of a group
  int64_t state_floats_;
  int64_t part_keys_;
  int64_t parts_;
  WorkspaceLayout workspace_;
  Scratch<float> states_;
  Scratch<float> widened_;
};

}  // namespace

Routine configure_dot_attention(const Machine& machine, const Request& request) {
  DotAttention attention(machine, request);
  const int64_t bytes = attention.workspace_bytes();
  return {std::move(attention), bytes};
}

}  // namespace tilewise::cpu
