// Where each tensor of a schedule lies during a run.
#pragma once

#include "runtime/plan/arena.h"
#include "runtime/plan/schedule.h"

namespace tilewise {

struct Location {
  enum class Region : uint8_t { nowhere, host_arena, device_arena, input, output, constant };
  Region region = Region::nowhere;
  uint32_t index = 0;  ///< of the arena's block, or of the input, output or constant
  int64_t offset = 0;  ///< in bytes
};

struct ArenaPlanners {
  ArenaPlanner host;
  ArenaPlanner device;
};

class Locations {
 public:
  /// No block of the device's arena is larger than `largest_block`.
  Locations(const Schedule& schedule, int64_t largest_block, ArenaPlanners& planners);

  Location of(TensorId id) const;

  std::vector<ConstantMemory> constants;
  Arena host_arena;
  Arena device_arena;

 private:
  const Schedule* schedule_;
  std::vector<Location> owners_;  // for the tensors that have memory of their own
};

}  // namespace tilewise
