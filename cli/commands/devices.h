#pragma once

#include <tilewise/device.h>

#include <string>
#include <vector>

#include "device_check.h"

namespace tilewise::cli {

struct DevicesRequest {
  bool check = false;
};

struct DevicesReport {
  std::vector<DeviceInfo> devices{};
  std::string why_no_opencl{};  ///< what to install, if there is no OpenCL device
  std::vector<DeviceCheck> checks{};

  /// Throws if a device has failed its check.
  void expect_success() const;
};

DevicesReport list_devices(const DevicesRequest& request);

}  // namespace tilewise::cli
