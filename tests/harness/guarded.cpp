#include "harness/guarded.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <sys/mman.h>
#endif

#include <cstring>

#include "core/arithmetic.h"
#include "core/copy_elements.h"
#include "core/strides.h"
#include "os/system.h"

namespace tilewise::test {
namespace {

constexpr uint64_t poison = UINT64_MAX;

bool make_unreadable(std::byte* start, int64_t bytes) {
#ifdef _WIN32
  DWORD old = 0;
  return VirtualProtect(start, bytes, PAGE_NOACCESS, &old) != 0;
#else
  return mprotect(start, bytes, PROT_NONE) == 0;
#endif
}

}  // namespace

Guarded::Guarded(const TensorInfo& info, int64_t alignment) {
  const int64_t page = os::page_bytes();
  const int64_t size = size_of(info.type);
  const Footprint footprint = footprint_of(with_strides(info));
  const int64_t usable = round_up(footprint.size() * size + 256, page);
  auto* start = static_cast<std::byte*>(os::map_pages(usable + page));
  require(start != nullptr && make_unreadable(start + usable, page), "cannot map {} bytes", usable);
  std::memset(start, 0xFF, usable);
  memory_ = {start, static_cast<size_t>(usable)};
  const std::shared_ptr<void> owner(start,
                                    [=](void* block) { os::unmap_pages(block, usable + page); });
  tensor_ = Tensor::borrow(info, start + usable - round_up(footprint.end * size, alignment), owner);
}

Guarded::Guarded(const TensorInfo& info, const Tensor& source) : Guarded(info) {
  copy_elements(source.info(), source.raw_data(), tensor_.info(), address());
}

Tensor Guarded::upload(const Accelerator& device, int64_t margin) const {
  const std::shared_ptr<const Buffer> buffer = device.allocate(std::ssize(memory_) + margin);
  buffer->write(0, memory_);
  buffer->write(std::ssize(memory_), std::vector(margin, std::byte{0xFF}));
  return Buffer::tensor(buffer, tensor_.info(), address() - memory_.data());
}

bool Guarded::download(const Tensor& copy, int64_t margin) const {
  const Buffer& buffer = *Buffer::place_of(copy).buffer;
  std::vector<std::byte> beyond(margin);
  buffer.read(0, memory_);
  buffer.read(std::ssize(memory_), beyond);
  return beyond == std::vector(margin, std::byte{0xFF});
}

bool Guarded::is_intact() const {
  TensorInfo everywhere = tensor_.info();
  everywhere.strides = Dims::filled(everywhere.rank(), 0);
  copy_elements(everywhere, &poison, tensor_.info(), address());
  return memory_[0] == std::byte{0xFF} &&
         std::memcmp(memory_.data(), memory_.data() + 1, memory_.size() - 1) == 0;
}

}  // namespace tilewise::test
