// The layers of a deep network make the same requests. Each is put to the back end once, and steps
// that share an offer may then share a routine.
#pragma once

#include "runtime/plan/schedule.h"

namespace tilewise {

class OfferCache {
 public:
  /// The schedule keeps the offers.
  explicit OfferCache(Schedule& schedule) : schedule_(&schedule) { slots_.fill(nullptr); }

  /// As best_offer(), with null for none.
  const Offer* best(const Backend& backend, const ScheduledStep& step);

 private:
  struct Input {
    TensorInfo info;
    bool is_constant;
  };
  struct Entry {
    const Backend* backend;
    const Step* step;
    SmallVector<Input, 4> inputs;
    TensorInfo output;
    std::vector<bool> in_place;
    const Offer* offer;
  };

  uint64_t hash_of(const ScheduledStep& step) const;
  bool matches(const Entry& entry, const ScheduledStep& step) const;

  Schedule* schedule_;
  std::array<const Entry*, 256> slots_;  // direct-mapped
  StableVector<Entry> entries_;
};

}  // namespace tilewise
