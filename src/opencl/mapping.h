#pragma once

#include "backend/host_mapping.h"
#include "opencl/gpu.h"

namespace tilewise::opencl {

/// It maps large tensors, if the device shares the host's memory.
class Mapping : public HostMapping {
 public:
  explicit Mapping(const Gpu& gpu) : device_(&gpu) {}

  std::optional<Tensor> map_input(const Tensor& on_host) const override;
  std::optional<Tensor> map_output(const TensorInfo& info) const override;
  Tensor unmap_output(const Tensor& tensor) const override;

 private:
  bool maps(int64_t bytes) const;

  const Gpu* device_;
};

}  // namespace tilewise::opencl
