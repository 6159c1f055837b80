// Packed weights, shared among the plans of a model. Another input size may want another format,
// so an entry is keyed by both, and lives for as long as some routine uses it.
#pragma once

#include <tilewise/tensor.h>

#include <memory>
#include <span>
#include <string>
#include <unordered_map>

#include "core/buffer.h"
#include "core/fork.h"
#include "core/function_ref.h"
#include "core/memory.h"
#include "core/memory_limit.h"

namespace tilewise {

/// It is thread-safe. Threads that want the same entry wait for the one that packs it.
class WeightCache {
 public:
  using Packed = std::shared_ptr<const float>;

  /// Packed weights on the host go on that account, or else on that of the call that packs them.
  explicit WeightCache(MemoryAccount account = nullptr) : host_account_(std::move(account)) {}

  /// The `size` floats that `pack` makes of `source` times `scale`, unless they are at hand.
  /// `format` must tell apart all the ways of packing one tensor.
  Packed get(const Tensor& source, std::span<const float> scale, std::string_view format,
             int64_t size, FunctionRef<void(float*)> pack);
  /// The same for a form of it, of that many bytes, that `make` puts on an accelerator.
  std::shared_ptr<const Buffer> get_on_device(const Tensor& source, std::span<const float> scale,
                                              std::string_view format, int64_t bytes,
                                              FunctionRef<std::shared_ptr<const Buffer>()> make);

  /// Of all the packed forms that are in use, on either side.
  int64_t bytes() const { return *all_bytes_; }

 private:
  using Erased = std::shared_ptr<const void>;

  struct Key {
    const Tensor* source;
    std::span<const float> scale;
    std::string_view format;
    bool on_device;
  };

  struct Entry {
    bool matches(const Key& key) const;

    TensorInfo info;
    std::vector<float> scale;
    std::string format;
    bool on_device;
    std::weak_ptr<const void> packed{};
    std::weak_ptr<SingleFlight> packing{};
  };

  Erased find_or_make(const Key& key, int64_t bytes, FunctionRef<Erased()> make);
  /// The caller holds the lock. The entry stays for as long as it is packed or being packed.
  Entry& entry_for(const Key& key);

  MemoryAccount host_account_;
  MemoryAccount all_bytes_ = new_memory_account();
  ForkSafeMutex mutex_;
  ResidentPool pool_;
  std::unordered_multimap<const void*, Entry> entries_;  // by the address of the source
  size_t next_sweep_ = 0;                                // a number of entries
};

}  // namespace tilewise
