#pragma once

#include "opencl/driver/hardware.h"

namespace tilewise::test {

/// The device that "opencl" opens. With several drivers, it need not be the first.
inline opencl::Hardware tested_hardware() {
  const std::vector<opencl::Hardware> all = opencl::all_hardware();
  return all.at(opencl::default_index(all));
}

}  // namespace tilewise::test
