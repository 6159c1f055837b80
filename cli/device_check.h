// A quick differential test of an OpenCL device: a small case for each family of kernels, in every
// algorithm that the device offers for it.
#pragma once

#include <tilewise/device.h>

#include <string>
#include <vector>

namespace tilewise::cli {

struct AlgorithmCheck {
  std::string family;
  std::string algorithm;
  std::string fault{};  ///< empty if it agrees with the reference
};

struct DeviceCheck {
  DeviceInfo device;
  std::vector<AlgorithmCheck> algorithms{};

  bool has_passed() const;
};

/// What the driver refuses is a fault, and is not thrown.
DeviceCheck check_device(const DeviceInfo& device);

}  // namespace tilewise::cli
