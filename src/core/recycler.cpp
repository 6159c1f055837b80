#include "core/recycler.h"

#include <algorithm>
#include <bit>
#include <list>

#include "core/arithmetic.h"
#include "core/fork.h"
#include "core/memory.h"
#include "core/memory_limit.h"

namespace tilewise {

/// Blocks move between lists, so that giving one back allocates nothing.
class Recycler::IdleBlocks {
 public:
  struct Block {
    std::shared_ptr<std::byte> memory;
    int64_t bytes;
  };
  using List = std::list<Block>;

  /// The newest block of that size, or else the oldest of any, which is evidently no longer wanted.
  List take(int64_t bytes) {
    const std::lock_guard lock(mutex_);
    List taken;
    if (blocks_.empty()) return taken;
    const auto found = std::ranges::find(blocks_, bytes, &Block::bytes);
    taken.splice(taken.end(), blocks_, found != blocks_.end() ? found : std::prev(found));
    bytes_ -= taken.front().bytes;
    return taken;
  }

  void keep_if_room(List& block) {
    const std::lock_guard lock(mutex_);
    if (bytes_ + block.front().bytes > idle_limit) return;
    bytes_ += block.front().bytes;
    blocks_.splice(blocks_.begin(), block);
  }

 private:
  ForkSafeMutex mutex_;
  List blocks_;
  int64_t bytes_ = 0;
};

Recycler::Recycler() : idle_(std::make_shared<IdleBlocks>()) {}

std::shared_ptr<std::byte> Recycler::allocate(int64_t bytes) {
  constexpr int64_t smallest = 128 << 10;
  if (bytes < smallest || bytes > idle_limit) return tilewise::allocate(bytes);
  MemoryCharge charge = MemoryLimit::charge(bytes);
  // With eight sizes to each doubling, an output that grows slowly keeps its block for a while.
  const int64_t room =
      round_up(bytes, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes))) / 8);
  IdleBlocks::List block = idle_->take(room);
  if (block.empty() || block.front().bytes != room) {
    block.clear();
    block.push_back({MemoryLimit::lifted([&] { return tilewise::allocate(room); }), room});
  }
  std::byte* start = block.front().memory.get();
  return {start, [idle = std::weak_ptr(idle_), block = std::move(block),
                  charge = std::move(charge)](std::byte* /*start*/) mutable {
            if (const std::shared_ptr<IdleBlocks> blocks = idle.lock()) blocks->keep_if_room(block);
            block.clear();
            charge = {};
          }};
}

}  // namespace tilewise
