#pragma once

#include <memory>

#include "backend/backend.h"

namespace tilewise::opencl {

/// "opencl:0" and so on. None, if OpenCL is not installed.
std::vector<DeviceInfo> devices();

/// For the device "opencl" or "opencl:N". Throws if there is none, and says what to install.
std::shared_ptr<const Backend> open(const Options& options);

}  // namespace tilewise::opencl
