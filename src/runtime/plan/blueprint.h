// What a segment keeps from planning one size, so that the next costs little: its optimised
// program, the routines of its last schedule, and the order of its arenas. Layout and the choice of
// algorithms are done again for each size, so a re-bound plan gives the bits of a fresh one.
#pragma once

#include "graph/rebindable_program.h"
#include "runtime/plan/plan.h"

namespace tilewise {

/// What is to be planned.
struct PlanRequest {
  const Segment* segment;
  const Constants* constants;
  /// In the segment's order. Only the elements of those by value are read.
  std::span<const Tensor> inputs;
  HalfStorage storage = HalfStorage::narrow;
  bool is_only_shape = false;  ///< the segment can never get other inputs than such
  std::span<const Carry> carries{};
};

/// It is for one thread at a time. After an exception it is of no more use.
class Blueprint {
 public:
  Blueprint(const PlanRequest& request, const Backend& backend, WeightCache& cache);

  /// False if the inputs need another blueprint.
  bool rebind(std::span<const Tensor> inputs) { return program_.rebind(inputs, *cache_); }
  /// For the inputs that it was made for, or last re-bound to.
  std::shared_ptr<const Plan> make_plan(std::span<const Carry> carries);

  /// That of the last plan, until the next rebind().
  const Schedule& schedule() const { return schedule_; }
  /// Of the constants that were computed for that plan alone.
  int64_t folded_bytes() const { return program_.refolded_bytes(); }

 private:
  std::shared_ptr<const Plan> schedule_and_plan(std::span<const Carry> carries);

  const Backend* backend_;
  WeightCache* cache_;
  RebindableProgram program_;
  Schedule schedule_;
  Schedule spare_;  // empty, but with the memory for the next
  ArenaPlanners arenas_;
  MemoryCharge charge_;
};

}  // namespace tilewise
