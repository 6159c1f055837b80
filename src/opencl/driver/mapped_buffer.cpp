#include "opencl/driver/mapped_buffer.h"

#include <map>

#include "core/arithmetic.h"
#include "core/memory.h"
#include "opencl/driver/context.h"
#include "os/system.h"

namespace tilewise::opencl {
namespace {

using os::page_bytes;

/// The pages that some buffer has. It is thread-safe.
class ClaimedPages {
 public:
  /// Never destroyed, since buffers may outlive static objects.
  static ClaimedPages& of_process() {
    static auto* const pages = new ClaimedPages;
    return *pages;
  }

  bool claim(std::span<std::byte> pages) {
    const auto lock = lock_unless_forked(mutex_);
    const auto next = ends_.lower_bound(pages.data() + pages.size());
    if (next != ends_.begin() && std::less()(pages.data(), std::prev(next)->second)) return false;
    ends_.emplace(pages.data(), pages.data() + pages.size());
    return true;
  }

  void release(std::span<std::byte> pages) {
    const std::lock_guard lock(mutex_);
    ends_.erase(pages.data());
  }

 private:
  std::mutex mutex_;
  std::map<std::byte*, std::byte*> ends_;  // by their beginnings
};

}  // namespace

std::shared_ptr<const MappedBuffer> MappedBuffer::around(std::shared_ptr<Context> context,
                                                         std::span<const std::byte> bytes,
                                                         std::shared_ptr<const void> owner) {
  const auto before =
      static_cast<int64_t>(reinterpret_cast<uintptr_t>(bytes.data()) % page_bytes());
  const std::span pages(const_cast<std::byte*>(bytes.data()) - before,
                        round_up(before + std::ssize(bytes), page_bytes()));
  return over(std::move(context), pages, CL_MEM_READ_ONLY, std::move(owner));
}

std::shared_ptr<const MappedBuffer> MappedBuffer::allocate(std::shared_ptr<Context> context,
                                                           int64_t bytes) {
  const std::shared_ptr<std::byte> memory = tilewise::allocate(bytes + most_extra_bytes());
  const std::span pages(align_up(memory.get(), page_bytes()), round_up(bytes, page_bytes()));
  return over(std::move(context), pages, CL_MEM_READ_WRITE, memory);
}

int64_t MappedBuffer::most_extra_bytes() { return 2 * page_bytes(); }

std::shared_ptr<const MappedBuffer> MappedBuffer::over(std::shared_ptr<Context> context,
                                                       std::span<std::byte> pages,
                                                       cl_mem_flags access,
                                                       std::shared_ptr<const void> owner) {
  if (!ClaimedPages::of_process().claim(pages)) return nullptr;
  try {
    Handle<cl_mem> memory = create("map a tensor", api().clCreateBuffer, context->handle(),
                                   access | CL_MEM_USE_HOST_PTR, pages.size(), pages.data());
    context->make_resident(memory.get(), 0, "map a tensor");
    return std::make_shared<MappedBuffer>(std::move(context), std::move(memory), pages,
                                          std::move(owner));
  } catch (const std::exception&) {
    ClaimedPages::of_process().release(pages);
    return nullptr;
  }
}

MappedBuffer::MappedBuffer(std::shared_ptr<Context> context, Handle<cl_mem> memory,
                           std::span<std::byte> pages, std::shared_ptr<const void> owner)
    : DeviceBuffer(std::move(context), std::move(memory), new_serial()),
      pages_(pages),
      owner_(std::move(owner)) {}

MappedBuffer::~MappedBuffer() {
  take_memory().reset();  // before its pages go
  if (may_release()) ClaimedPages::of_process().release(pages_);
}

void MappedBuffer::synchronize() const {
  constexpr std::string_view action = "map a tensor";
  const std::shared_ptr<Queue> queue = context().queue();
  auto* memory = static_cast<cl_mem>(handle());
  cl_int status = CL_SUCCESS;
  void* mapped = api().clEnqueueMapBuffer(queue->handle(), memory, CL_TRUE, CL_MAP_READ, 0,
                                          pages_.size(), 0, nullptr, nullptr, &status);
  check(status, action);
  check(api().clEnqueueUnmapMemObject(queue->handle(), memory, mapped, 0, nullptr, nullptr),
        action);
  check(api().clFinish(queue->handle()), action);
}

}  // namespace tilewise::opencl
