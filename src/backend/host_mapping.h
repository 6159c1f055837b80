// What an accelerator can do besides, if its kernels can work in the host's memory.
#pragma once

#include <optional>

#include "backend/accelerator.h"

namespace tilewise {

/// Where these give nothing, as for a tensor so small that a copy is quicker, the caller copies.
class HostMapping {
 public:
  /// Null for the host, and for an accelerator that never maps.
  static const HostMapping* of(const Accelerator* accelerator) {
    return dynamic_cast<const HostMapping*>(accelerator);
  }

  virtual ~HostMapping() = default;

  /// The same elements as a tensor on the accelerator. Neither side may change them while it lives.
  virtual std::optional<Tensor> map_input(const Tensor& on_host) const = 0;
  /// An uninitialised, dense tensor on the accelerator, for unmap_output().
  virtual std::optional<Tensor> map_output(const TensorInfo& info) const = 0;
  /// A tensor from map_output() as one on the host, once its kernels have finished. Any other
  /// tensor comes back as it is.
  virtual Tensor unmap_output(const Tensor& tensor) const = 0;
};

}  // namespace tilewise
