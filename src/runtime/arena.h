// Giving buffers offsets in one block of memory, so that those that are alive at once stay apart.
#pragma once

#include <cstdint>
#include <vector>

namespace tilewise {

struct Lifetime {
  int64_t bytes = 0;
  int first_step = 0;
  int last_step = 0;  ///< included
};

struct Arena {
  std::vector<int64_t> offsets;  ///< one for each buffer, on a cache line
  int64_t bytes = 0;
  int64_t live_bytes = 0;  ///< the most that are alive at once, which no arena can be smaller than
};

Arena plan_arena(const std::vector<Lifetime>& buffers);

}  // namespace tilewise
