// Packed weights, shared among the plans of a model. Another input size may want another format,
// so an entry is keyed by both, and lives for as long as some routine uses it.
#pragma once

#include <tilewise/tensor.h>

#include <map>
#include <memory>
#include <span>
#include <string>

#include "core/buffer.h"
#include "core/fork.h"
#include "core/function_ref.h"

namespace tilewise {

class WeightCache {
 public:
  using Packed = std::shared_ptr<const float>;

  /// The `size` floats that `pack` makes of `source` times `scale`, unless they are at hand.
  /// `format` must tell apart all the ways of packing one tensor.
  Packed get(const Tensor& source, std::span<const float> scale, std::string format, int64_t size,
             FunctionRef<void(float*)> pack);
  /// The same for a form of it that `make` puts on an accelerator.
  std::shared_ptr<const Buffer> get(const Tensor& source, std::span<const float> scale,
                                    std::string format,
                                    FunctionRef<std::shared_ptr<const Buffer>()> make);

  /// Lets go of the sources whose packed forms no routine uses.
  void drop_unused();

 private:
  using Erased = std::shared_ptr<const void>;
  Erased find_or_make(const Tensor& source, std::span<const float> scale, std::string format,
                      FunctionRef<Erased()> make);

  struct Entry {
    Tensor source;  // kept alive, so that no other tensor can come to have its address
    std::weak_ptr<const void> packed;
  };

  ForkSafeMutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace tilewise
