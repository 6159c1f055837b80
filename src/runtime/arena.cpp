#include "runtime/arena.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/arithmetic.h"
#include "core/memory.h"

namespace tilewise {

Arena plan_arena(const std::vector<Lifetime>& buffers) {
  // The largest first, each in the lowest gap that it fits.
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return buffers[a].bytes > buffers[b].bytes; });

  Arena arena{.offsets = std::vector<int64_t>(buffers.size())};
  std::vector<size_t> placed;  // by offset
  std::map<int, int64_t> change_at_step;
  for (const size_t index : order) {
    const Lifetime& buffer = buffers[index];
    int64_t& offset = arena.offsets[index];
    for (const size_t other : placed) {
      const auto& [bytes, first_step, last_step] = buffers[other];
      if (last_step < buffer.first_step || first_step > buffer.last_step) continue;
      if (arena.offsets[other] - offset >= buffer.bytes) break;
      offset = std::max(offset, arena.offsets[other] + round_up(bytes, cache_line));
    }
    const auto is_above = [&](size_t other) { return arena.offsets[other] > offset; };
    placed.insert(std::find_if(placed.begin(), placed.end(), is_above), index);
    arena.bytes = std::max(arena.bytes, checked_add(offset, round_up(buffer.bytes, cache_line)));
    change_at_step[buffer.first_step] += buffer.bytes;
    change_at_step[buffer.last_step + 1] -= buffer.bytes;
  }

  int64_t live = 0;
  for (const auto& [step, change] : change_at_step) {
    live += change;
    arena.live_bytes = std::max(arena.live_bytes, live);
  }
  return arena;
}

}  // namespace tilewise
