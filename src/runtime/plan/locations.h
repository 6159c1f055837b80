// Where each tensor of a schedule lies during a run.
#pragma once

#include <map>

#include "runtime/plan/arena.h"
#include "runtime/plan/schedule.h"

namespace tilewise {

struct Location {
  enum class Region : uint8_t { host_arena, device_arena, input, output, constant };
  Region region = Region::host_arena;
  size_t index = 0;    ///< of the arena's block, or of the input, output or constant
  int64_t offset = 0;  ///< in bytes
};

class Locations {
 public:
  /// No block of the device's arena is larger than `largest_block`.
  Locations(const Schedule& schedule, int64_t largest_block);

  Location of(TensorId id) const;

  std::vector<Tensor> constants;
  Arena host_arena;
  Arena device_arena;

 private:
  Arena place(const std::map<TensorId, Lifetime>& lifetimes, Location::Region region,
              int64_t largest_block);

  const Schedule* schedule_;
  std::map<TensorId, Location> owners_;  // the tensors that have memory of their own
};

}  // namespace tilewise
