#include "runtime/plan/arena.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "core/arithmetic.h"
#include "core/memory.h"
#include "core/memory_limit.h"

namespace tilewise {
namespace {

/// The buffers in one block, filed by stretches of steps, so that a long program does not compare
/// each with all the others. Nor does a wide one: a stretch that gets crowded forgets its buffers,
/// and all below them counts as taken.
class ArenaBlock {
 public:
  int64_t lowest_gap(const Lifetime& buffer) {
    const std::span<Stretch> stretches = stretches_of(buffer);
    int64_t offset = std::ranges::max_element(stretches, {}, &Stretch::floor)->floor;
    const bool is_slow_to_search = offset > 0 && stretches.size() > 2;
    if (is_slow_to_search) return std::ranges::max_element(stretches, {}, &Stretch::top)->top;

    std::vector<std::pair<int64_t, int64_t>> taken;
    for (int index = buffer.first_step / length; index <= buffer.last_step / length; ++index) {
      for (const auto& [other, start] : stretches_[index].buffers) {
        // Two buffers may meet in many stretches, of which the first counts.
        const int meeting = std::max(buffer.first_step, other.first_step);
        if (meeting / length != index || meeting > std::min(buffer.last_step, other.last_step))
          continue;
        taken.emplace_back(start, start + round_up(other.bytes, cache_line));
      }
    }
    std::sort(taken.begin(), taken.end());
    for (const auto& [begin, end] : taken) {
      if (begin - offset >= buffer.bytes) break;
      offset = std::max(offset, end);
    }
    return offset;
  }

  void add(const Lifetime& buffer, int64_t offset) {
    for (Stretch& stretch : stretches_of(buffer)) {
      stretch.top = std::max(stretch.top, offset + round_up(buffer.bytes, cache_line));
      stretch.buffers.emplace_back(buffer, offset);
      if (stretch.buffers.size() < crowd) continue;
      stretch.buffers.clear();
      stretch.floor = stretch.top;
    }
  }

 private:
  static constexpr int length = 128;
  static constexpr size_t crowd = 512;

  struct Stretch {
    std::vector<std::pair<Lifetime, int64_t>> buffers;  ///< with their offsets
    int64_t floor = 0;
    int64_t top = 0;
  };

  std::span<Stretch> stretches_of(const Lifetime& buffer) {
    const size_t end = buffer.last_step / length + 1;
    stretches_.resize(std::max(stretches_.size(), end));
    return std::span(stretches_).first(end).subspan(buffer.first_step / length);
  }

  std::vector<Stretch> stretches_;
};

/// Each buffer in its turn, in the lowest gap that it fits.
Arena place_in_order(const std::vector<Lifetime>& buffers, const std::vector<size_t>& order,
                     int64_t largest_block) {
  Arena arena;
  arena.spots.resize(buffers.size());
  std::vector<ArenaBlock> blocks;
  for (const size_t index : order) {
    const Lifetime& buffer = buffers[index];
    Arena::Spot& spot = arena.spots[index];
    const auto end = [&] { return checked_add(spot.offset, round_up(buffer.bytes, cache_line)); };
    for (;; ++spot.block) {
      if (spot.block == blocks.size()) blocks.emplace_back();
      spot.offset = blocks[spot.block].lowest_gap(buffer);
      if (spot.offset == 0 || end() <= largest_block) break;
    }
    blocks[spot.block].add(buffer, spot.offset);
    arena.block_bytes.resize(blocks.size());
    arena.block_bytes[spot.block] = std::max(arena.block_bytes[spot.block], end());
  }
  return arena;
}

constexpr int64_t too_little_to_save = 64 << 10;

int count_steps(const std::vector<Lifetime>& buffers) {
  int steps = 0;
  for (const Lifetime& buffer : buffers) steps = std::max(steps, buffer.last_step + 1);
  return steps;
}

int64_t most_alive(const std::vector<Lifetime>& buffers) {
  std::vector<int64_t> change_at_step(count_steps(buffers) + 1);
  for (const Lifetime& buffer : buffers) {
    change_at_step[buffer.first_step] =
        checked_add(change_at_step[buffer.first_step], buffer.bytes);
    change_at_step[buffer.last_step + 1] -= buffer.bytes;
  }
  int64_t live = 0;
  int64_t most = 0;
  for (const int64_t change : change_at_step) {
    live = checked_add(live, change);
    most = std::max(most, live);
  }
  return most;
}

/// One block, with each buffer in its turn on top of all before it that it is alive with.
Arena stack_in_order(const std::vector<Lifetime>& buffers, const std::vector<size_t>& order) {
  Arena arena{.spots = std::vector<Arena::Spot>(buffers.size()),
              .block_bytes = {0},
              .live_bytes = most_alive(buffers)};
  std::vector<int64_t> top_at_step(count_steps(buffers));
  for (const size_t index : order) {
    const Lifetime& buffer = buffers[index];
    const std::span tops(top_at_step.begin() + buffer.first_step,
                         top_at_step.begin() + buffer.last_step + 1);
    arena.spots[index].offset = std::ranges::max(tops);
    const int64_t top = checked_add(arena.spots[index].offset, round_up(buffer.bytes, cache_line));
    std::ranges::fill(tops, top);
    arena.block_bytes[0] = std::max(arena.block_bytes[0], top);
  }
  return arena;
}

/// Stacking takes a moment for each step of each lifetime.
bool is_quick_to_stack(const std::vector<Lifetime>& buffers) {
  int64_t steps = 0;
  for (const Lifetime& buffer : buffers) steps += buffer.last_step - buffer.first_step;
  return steps <= 256 * std::ssize(buffers);
}

/// The buffer that reaches highest.
size_t highest(const std::vector<Lifetime>& buffers, const Arena& arena) {
  const auto end = [&](size_t i) {
    return std::pair(arena.spots[i].block, arena.spots[i].offset + buffers[i].bytes);
  };
  size_t found = 0;
  for (size_t i = 1; i < buffers.size(); ++i) found = end(i) > end(found) ? i : found;
  return found;
}

}  // namespace

int64_t Arena::bytes() const {
  return std::accumulate(block_bytes.begin(), block_bytes.end(), int64_t{0});
}

Arena plan_arena(const std::vector<Lifetime>& buffers, int64_t largest_block) {
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return buffers[a].bytes > buffers[b].bytes; });
  Arena latest = place_in_order(buffers, order, largest_block);
  Arena best = latest;

  // The largest first is seldom far from the best. If it is, whichever buffer sticks out moves to
  // the front, a few times over.
  const int64_t live_bytes = most_alive(buffers);
  const int64_t good_enough = live_bytes + std::max(live_bytes / 16, too_little_to_save);
  for (int tries = buffers.size() < 2000 ? 12 : 1; tries > 0 && best.bytes() > good_enough;
       --tries) {
    const auto place = std::find(order.begin(), order.end(), highest(buffers, latest));
    std::rotate(order.begin(), place, place + 1);
    latest = place_in_order(buffers, order, largest_block);
    if (latest.bytes() < best.bytes()) best = latest;
  }
  best.live_bytes = live_bytes;
  return best;
}

Arena ArenaPlanner::plan(const std::vector<Lifetime>& buffers, int64_t largest_block) {
  if (buffers.empty()) return {};
  if (buffers.size() == bottom_up_.size() && is_quick_to_stack(buffers)) {
    Arena stacked = stack_in_order(buffers, bottom_up_);
    const double good_enough = 1.25 * overhead_ * static_cast<double>(stacked.live_bytes);
    const bool is_tight = static_cast<double>(stacked.bytes() - too_little_to_save) <= good_enough;
    // Near the memory limit, whether a size fits must not depend on the sizes before it.
    const bool is_affordable = MemoryLimit::has_room(checked_multiply(stacked.bytes(), 2));
    if (is_tight && is_affordable && stacked.bytes() <= largest_block) return stacked;
  }
  Arena arena = plan_arena(buffers, largest_block);
  bottom_up_.resize(buffers.size());
  std::iota(bottom_up_.begin(), bottom_up_.end(), 0);
  std::ranges::sort(bottom_up_, {}, [&](size_t index) { return arena.spots[index].offset; });
  overhead_ = static_cast<double>(arena.bytes()) /
              static_cast<double>(std::max<int64_t>(arena.live_bytes, 1));
  return arena;
}

}  // namespace tilewise
