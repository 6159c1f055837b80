#include "cpu/thread_count.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <thread>

#include "core/arithmetic.h"

namespace tilewise::cpu {
namespace {

/// No limit is written as "max" in version 2 and as -1 in version 1. Neither reads as positive.
std::optional<int> quota_in(const std::filesystem::path& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream(folder / "cpu.max") >> quota >> period;
  std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
  std::ifstream(folder / "cpu.cfs_period_us") >> period;
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>(ceil_div(quota, period), INT32_MAX));
}

}  // namespace

std::optional<int> cgroup_quota(const std::filesystem::path& membership,
                                const std::filesystem::path& mount) {
  std::optional<int> tightest;
  std::ifstream lines(membership);
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(lines, id, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, group)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    // In a container the mount is often the group itself, which the walk reaches last.
    for (auto path = std::filesystem::path(group).relative_path();; path = path.parent_path()) {
      const std::optional<int> quota = quota_in(mount / controllers / path);
      if (quota && (!tightest || quota < tightest)) tightest = quota;
      if (path.empty()) break;
    }
  }
  return tightest;
}

int usable_threads() {
  int threads = static_cast<int>(std::thread::hardware_concurrency());
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) threads = CPU_COUNT(&allowed);
#endif
  const std::optional<int> quota = cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup");
  return std::max(1, std::min(threads, quota.value_or(threads)));
}

}  // namespace tilewise::cpu
