#include "os/host_limits.h"

#include <algorithm>
#include <fstream>

#include "core/arithmetic.h"
#include "os/system.h"

namespace tilewise {
namespace {

// No limit is written as "max" in version 2, and in version 1 as -1 or as a huge number.

std::optional<int64_t> cpus_in(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream(folder + "/cpu.max") >> quota >> period;
  std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
  std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  return quota > 0 && period > 0 ? std::optional(ceil_div(quota, period)) : std::nullopt;
}

std::optional<int64_t> bytes_in(const std::string& folder) {
  int64_t bytes = 0;
  std::ifstream(folder + "/memory.max") >> bytes;
  std::ifstream(folder + "/memory.limit_in_bytes") >> bytes;
  return bytes > 0 ? std::optional(bytes) : std::nullopt;
}

void tighten(std::optional<int64_t>& limit, std::optional<int64_t> other) {
  if (other && (!limit || other < limit)) limit = other;
}

}  // namespace

CgroupLimits cgroup_limits(const std::string& membership, const std::string& mount) {
  CgroupLimits limits;
  std::ifstream lines(membership);
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(lines, id, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, group)) {
    const auto controls = [&](const std::string& resource) {
      return controllers.empty() ||
             ("," + controllers + ",").find("," + resource + ",") != std::string::npos;
    };
    // In a container the mount is often the group itself, which the walk reaches last.
    for (group += '/'; !group.empty();) {
      group.resize(std::min(group.rfind('/'), group.size() - 1));
      const std::string folder = mount + "/" + controllers + group;
      if (controls("cpu")) tighten(limits.cpus, cpus_in(folder));
      if (controls("memory")) tighten(limits.bytes, bytes_in(folder));
    }
  }
  return limits;
}

CgroupLimits cgroup_limits() {
  return os::is_linux ? cgroup_limits("/proc/self/cgroup", "/sys/fs/cgroup") : CgroupLimits{};
}

int usable_threads(const CgroupLimits& cgroup, const Topology& cores) {
  const int64_t threads = cores.fast_cores();
  return static_cast<int>(std::max<int64_t>(1, std::min(threads, cgroup.cpus.value_or(threads))));
}

int64_t usable_memory(const CgroupLimits& cgroup) {
  const int64_t bytes = os::physical_memory_bytes();
  return std::min(bytes, cgroup.bytes.value_or(bytes));
}

}  // namespace tilewise
