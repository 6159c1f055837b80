#include "ops/weight_cache.h"

#include "core/arithmetic.h"
#include "core/memory.h"

namespace tilewise {

WeightCache::Packed WeightCache::get(const Tensor& source, std::span<const float> scale,
                                     std::string format, int64_t size,
                                     FunctionRef<void(float*)> pack) {
  std::string key = std::move(format);
  key += fmt::format(" {} {} {} ", source.raw_data(), source.info(), source.strides());
  key.append(reinterpret_cast<const char*>(scale.data()), scale.size_bytes());

  const std::lock_guard lock(mutex_);
  if (entries_.size() > 2 * size_after_sweep_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.packed.expired(); });
    size_after_sweep_ = entries_.size();
  }
  Entry& entry = entries_[key];
  Packed packed = entry.packed.lock();
  if (!packed) {
    const std::shared_ptr<std::byte> memory = allocate_resident(checked_multiply(size, 4));
    auto* floats = reinterpret_cast<float*>(memory.get());
    pack(floats);
    packed = Packed(memory, floats);
    entry = {source, packed};
  }
  return packed;
}

}  // namespace tilewise
