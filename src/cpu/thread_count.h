#pragma once

#include <filesystem>
#include <optional>

namespace tilewise::cpu {

/// As many threads as the process may run at once, by its affinity and its cgroup's quota.
int usable_threads();

/// The tightest CPU quota of a cgroup (version 1 or 2) and its ancestors, in whole CPUs, rounded
/// up. `membership` is a file like /proc/self/cgroup, and `mount` a folder like /sys/fs/cgroup.
std::optional<int> cgroup_quota(const std::filesystem::path& membership,
                                const std::filesystem::path& mount);

}  // namespace tilewise::cpu
