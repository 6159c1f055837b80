#include "core/memory.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "core/arithmetic.h"
#include "core/memory_limit.h"
#include "os/system.h"

namespace tilewise {
namespace {

/// Gives a block back to the heap or, if it was mapped, to the system.
struct Release {
  void* block;
  int64_t mapped_bytes;
  MemoryCharge charge;

  void operator()(std::byte* /*aligned*/) const {
    if (mapped_bytes > 0) {
      os::unmap_pages(block, mapped_bytes);
    } else {
      std::free(block);
    }
  }
};

void expect_allocated(bool succeeded, int64_t bytes) {
  if (succeeded) return;
  fail(ErrorKind::out_of_memory, "out of memory: cannot allocate {} bytes", bytes);
}

}  // namespace

std::byte* align_up(void* block, int64_t alignment) {
  const auto address = reinterpret_cast<intptr_t>(block);
  return static_cast<std::byte*>(block) + (round_up(address, alignment) - address);
}

std::shared_ptr<std::byte> allocate(int64_t bytes) {
  // Shapes and counters take one block, with their reference count. They are too small to charge.
  if (bytes <= cache_line) {
    const auto small = std::make_shared_for_overwrite<std::array<std::byte, 2 * cache_line>>();
    return {small, align_up(small->data(), cache_line)};
  }
  MemoryCharge charge = MemoryLimit::charge(bytes);
  // Aligned by hand, because aligned_alloc fragments glibc's heap until it cannot reuse blocks.
  void* block = std::malloc(checked_add(bytes, cache_line));
  expect_allocated(block != nullptr, bytes);
  // glibc maps a block this large afresh each time, and its faults would take longer than its use.
  if (bytes >= 16 * huge_page) os::prefer_huge_pages(align_up(block, huge_page), bytes - huge_page);
  return {align_up(block, cache_line), Release{block, 0, std::move(charge)}};
}

std::shared_ptr<std::byte> allocate_resident(int64_t bytes) {
  if (bytes < huge_page) return allocate(bytes);
  MemoryCharge charge = MemoryLimit::charge(bytes);
  const int64_t mapped = checked_add(bytes, huge_page);
  void* block = os::map_pages(mapped);
  expect_allocated(block != nullptr, bytes);
  std::byte* start = align_up(block, huge_page);
  os::prefer_huge_pages(start, bytes);
  return {start, Release{block, mapped, std::move(charge)}};
}

std::shared_ptr<std::byte> ResidentPool::allocate(int64_t bytes) {
  const MemoryLimit none(INT64_MAX);
  constexpr int64_t smallest_block = 16 << 10;
  constexpr int64_t largest_slab = 32 * huge_page;
  const int64_t slab_bytes = std::min(round_up(total_bytes_, huge_page), largest_slab);
  total_bytes_ = std::min(total_bytes_ + std::min(bytes, largest_slab), largest_slab);
  if (bytes < smallest_block || slab_bytes < 2 * huge_page || bytes > slab_bytes / 2)
    return allocate_resident(bytes);

  std::shared_ptr<std::byte> slab = slab_.lock();
  if (!slab || used_bytes_ + bytes > slab_bytes_) {
    slab_ = slab = allocate_resident(slab_bytes);
    slab_bytes_ = slab_bytes;
    used_bytes_ = 0;
  }
  std::byte* start = slab.get() + used_bytes_;
  used_bytes_ += round_up(bytes, cache_line);
  // The block's pages go back to the system, even if the others keep the slab.
  return {start, [slab, bytes](std::byte* block) mutable {
            const int64_t page = os::page_bytes();
            std::byte* first = align_up(block, page);
            const int64_t whole = (block + bytes - first) / page * page;
            if (whole > 0) os::discard_pages(first, whole);
            slab.reset();
          }};
}

}  // namespace tilewise
