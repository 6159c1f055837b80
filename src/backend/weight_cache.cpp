#include "backend/weight_cache.h"

#include <cstring>

#include "core/arithmetic.h"
#include "core/memory.h"
#include "os/mapped_file.h"

namespace tilewise {
namespace {

struct PackedWeights {
  Tensor source;  ///< kept alive, so that no other tensor can come to have its address
  std::shared_ptr<const void> contents;
  MemoryCharge charge;
};

struct HostBlock {
  MemoryCharge charge;
  std::shared_ptr<std::byte> memory{};
};

}  // namespace

WeightCache::Packed WeightCache::get(const Tensor& source, std::span<const float> scale,
                                     std::string_view format, int64_t size,
                                     FunctionRef<void(float*)> pack) {
  const int64_t bytes = checked_multiply(size, 4);
  const auto make = [&] {
    const MemoryLimit::Redirect redirect(host_account_);
    const auto block = std::make_shared<HostBlock>(HostBlock{MemoryLimit::charge(bytes)});
    {
      const std::lock_guard lock(mutex_);
      block->memory = pool_.allocate(bytes);
    }
    pack(reinterpret_cast<float*>(block->memory.get()));
    return Erased(block, block->memory.get());
  };
  return std::static_pointer_cast<const float>(
      find_or_make({&source, scale, format, /*on_device=*/false}, bytes, make));
}

std::shared_ptr<const Buffer> WeightCache::get_on_device(
    const Tensor& source, std::span<const float> scale, std::string_view format, int64_t bytes,
    FunctionRef<std::shared_ptr<const Buffer>()> make) {
  const MemoryLimit::Redirect redirect(
      host_account_);  // for a device that shares the host's memory
  return std::static_pointer_cast<const Buffer>(
      find_or_make({&source, scale, format, /*on_device=*/true}, bytes, make));
}

bool WeightCache::Entry::matches(const Key& key) const {
  const TensorInfo& other = key.source->info();
  return format == key.format && on_device == key.on_device && info.type == other.type &&
         info.shape == other.shape && info.strides == other.strides &&
         scale.size() == key.scale.size() &&
         (scale.empty() ||
          std::memcmp(scale.data(), key.scale.data(), key.scale.size_bytes()) == 0);
}

WeightCache::Entry& WeightCache::entry_for(const Key& key) {
  const void* address = key.source->raw_data();
  for (auto [next, end] = entries_.equal_range(address); next != end; ++next) {
    if (next->second.matches(key)) return next->second;
  }
  if (entries_.size() >= next_sweep_) {
    std::erase_if(entries_, [](const auto& entry) {
      return entry.second.packed.expired() && entry.second.packing.expired();
    });
    next_sweep_ = 2 * entries_.size() + 16;
  }
  Entry entry{key.source->info(),
              {key.scale.begin(), key.scale.end()},
              std::string(key.format),
              key.on_device};
  return entries_.emplace(address, std::move(entry))->second;
}

WeightCache::Erased WeightCache::find_or_make(const Key& key, int64_t bytes,
                                              FunctionRef<Erased()> make) {
  std::unique_lock lock(mutex_);
  Entry& entry = entry_for(key);
  if (Erased packed = entry.packed.lock()) return packed;
  std::shared_ptr<SingleFlight> packing = entry.packing.lock();
  if (!packing) entry.packing = packing = std::make_shared<SingleFlight>();
  lock.unlock();

  const SingleFlight::Turn one_at_a_time(*packing);
  lock.lock();
  if (Erased packed = entry.packed.lock()) return packed;
  lock.unlock();

  const auto made =
      std::make_shared<PackedWeights>(PackedWeights{*key.source, make(), {all_bytes_, bytes}});
  release_mapped_pages(*key.source);
  Erased packed(made, made->contents.get());
  const std::lock_guard relock(mutex_);
  entry.packed = packed;
  return packed;
}

}  // namespace tilewise
