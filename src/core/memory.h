// Uninitialised memory, aligned to a cache line. Running out of it, or passing the thread's
// MemoryLimit, throws Error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace tilewise {

inline constexpr int64_t cache_line = 64;
inline constexpr int64_t huge_page = 2 << 20;

/// The first address from `block` on that is a multiple of `alignment`.
std::byte* align_up(void* block, int64_t alignment);

/// From the heap, which makes it cheap to allocate again and again.
std::shared_ptr<std::byte> allocate(int64_t bytes);

/// For what lives long and is read often: on huge pages, where it is large enough for them.
std::shared_ptr<std::byte> allocate_resident(int64_t bytes);

/// For many such blocks that are too small for huge pages of their own. It packs them together,
/// once there are enough to fill some. With small pages, misses in the TLB would slow a stream of
/// weights by a third. It is for one thread at a time, and its blocks may outlive it.
class ResidentPool {
 public:
  /// It charges nothing to the MemoryLimit, and so may be called under a lock.
  std::shared_ptr<std::byte> allocate(int64_t bytes);

 private:
  std::weak_ptr<std::byte> slab_;
  int64_t slab_bytes_ = 0;
  int64_t used_bytes_ = 0;
  int64_t total_bytes_ = 0;
};

}  // namespace tilewise
