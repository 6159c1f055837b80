// Giving buffers offsets in blocks of memory, so that those that are alive at once stay apart.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tilewise {

struct Lifetime {
  int64_t bytes = 0;
  int first_step = 0;
  int last_step = 0;  ///< included
};

struct Arena {
  struct Spot {
    size_t block = 0;
    int64_t offset = 0;  ///< on a cache line
  };
  std::vector<Spot> spots;  ///< one for each buffer
  std::vector<int64_t> block_bytes;
  int64_t live_bytes = 0;  ///< the most that are alive at once, which no arena can be smaller than

  int64_t bytes() const;
};

/// It is one block, unless that would be larger than `largest_block`. No buffer may be.
Arena plan_arena(const std::vector<Lifetime>& buffers, int64_t largest_block);

/// Plans the arenas of one program at one size after another. Stacking the buffers in the order of
/// an earlier arena takes one pass, and is nearly as good for as long as they keep their
/// proportions.
class ArenaPlanner {
 public:
  Arena plan(const std::vector<Lifetime>& buffers, int64_t largest_block);

 private:
  std::vector<size_t> bottom_up_;
  double overhead_ = 1;  // that arena's bytes over its live bytes
};

}  // namespace tilewise
