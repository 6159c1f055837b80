#include "core/loop_nest.h"

#include "core/strides.h"

namespace tilewise {

LoopNest::LoopNest(const Dims& shape, const StrideList& strides) {
  for (const int64_t axis : memory_order({.shape = shape, .strides = strides[0]})) {
    Loop loop{shape[static_cast<int>(axis)]};
    for (size_t tensor = 0; tensor < strides.size(); ++tensor) {
      loop.strides[tensor] = strides[tensor][static_cast<int>(axis)];
    }
    add_inner(loop);
  }
}

LoopNest::LoopNest(std::span<const Loop> loops) {
  for (const Loop& loop : loops) add_inner(loop);
}

void LoopNest::add_inner(Loop loop) {
  if (loop.size == 1) return;
  bool merges = !loops_.empty();
  for (size_t tensor = 0; merges && tensor < loop.strides.size(); ++tensor) {
    merges = loops_.back().strides[tensor] == loop.strides[tensor] * loop.size;
  }
  if (merges) loop.size *= take_innermost().size;
  loops_.push_back(loop);
}

Loop LoopNest::take_innermost() {
  if (loops_.empty()) return {.size = 1, .strides = {1, 1, 1, 1, 1}};
  const Loop loop = loops_.back();
  loops_.pop_back();
  return loop;
}

std::optional<Loop> LoopNest::take_contiguous(int tensor) {
  const auto found = std::find_if(loops_.rbegin(), loops_.rend(),
                                  [&](const Loop& loop) { return loop.strides[tensor] == 1; });
  if (found == loops_.rend()) return std::nullopt;
  std::rotate(found.base() - 1, found.base(), loops_.end());
  return take_innermost();
}

int64_t LoopNest::count() const {
  int64_t count = 1;
  for (const Loop& loop : loops_) count *= loop.size;
  return count;
}

Offsets LoopNest::offsets(int64_t iteration) const {
  Offsets offsets{};
  for (auto loop = loops_.rbegin(); loop != loops_.rend() && iteration != 0; ++loop) {
    const int64_t index = iteration % loop->size;
    iteration /= loop->size;
    for (size_t i = 0; i < offsets.size(); ++i) offsets[i] += index * loop->strides[i];
  }
  return offsets;
}

}  // namespace tilewise
