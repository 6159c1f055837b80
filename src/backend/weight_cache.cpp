#include "backend/weight_cache.h"

#include "core/arithmetic.h"
#include "core/memory.h"
#include "core/memory_limit.h"
#include "os/mapped_file.h"

namespace tilewise {

WeightCache::Packed WeightCache::get(const Tensor& source, std::span<const float> scale,
                                     std::string format, int64_t size,
                                     FunctionRef<void(float*)> pack) {
  const int64_t bytes = checked_multiply(size, 4);
  const auto make = [&] {
    MemoryLimit::expect_room(bytes);
    std::shared_ptr<std::byte> memory =
        MemoryLimit::lifted([&] { return allocate_resident(bytes); });
    pack(reinterpret_cast<float*>(memory.get()));
    return memory;
  };
  const Erased packed = find_or_make(source, scale, std::move(format), make);
  MemoryLimit::charge_shared(packed.get(), bytes);
  return std::static_pointer_cast<const float>(packed);
}

std::shared_ptr<const Buffer> WeightCache::get(const Tensor& source, std::span<const float> scale,
                                               std::string format,
                                               FunctionRef<std::shared_ptr<const Buffer>()> make) {
  return std::static_pointer_cast<const Buffer>(
      find_or_make(source, scale, "device " + std::move(format), make));
}

WeightCache::Erased WeightCache::find_or_make(const Tensor& source, std::span<const float> scale,
                                              std::string format, FunctionRef<Erased()> make) {
  std::string key = std::move(format);
  key += fmt::format(" {} {} {} ", source.raw_data(), source.info(), source.strides());
  key.append(reinterpret_cast<const char*>(scale.data()), scale.size_bytes());

  std::unique_lock lock(mutex_);
  if (Erased packed = entries_[key].packed.lock()) return packed;
  lock.unlock();
  Erased packed = make();
  release_mapped_pages(source);

  Entry entry{source, packed};
  const std::lock_guard relock(mutex_);
  std::swap(entries_[key], entry);
  return packed;
}

void WeightCache::drop_unused() {
  decltype(entries_) unused;  // destroyed with the lock let go of: a source may take its file along
  const std::lock_guard lock(mutex_);
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    if (entry->second.packed.expired()) unused.insert(entries_.extract(entry));
  }
}

}  // namespace tilewise
