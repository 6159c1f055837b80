#include "commands/devices.h"

#include <algorithm>

namespace tilewise::cli {

void DevicesReport::expect_success() const {
  const auto failed = std::ranges::find(checks, false, &DeviceCheck::has_passed);
  if (failed != checks.end()) throw Error(failed->device.name + " has failed its check");
}

DevicesReport list_devices(const DevicesRequest& request) {
  DevicesReport report{.devices = devices()};
  const auto is_opencl = [](const DeviceInfo& device) { return device.has_own_memory; };
  for (const DeviceInfo& device : report.devices) {
    if (request.check && is_opencl(device)) report.checks.push_back(check_device(device));
  }
  if (std::any_of(report.devices.begin(), report.devices.end(), is_opencl)) return report;
  try {
    Device::open("opencl");
  } catch (const Error& error) {
    report.why_no_opencl = error.what();
  }
  return report;
}

}  // namespace tilewise::cli
