// How much of the machine this process may use.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "os/topology.h"

namespace tilewise {

/// The tightest limits of a cgroup (version 1 or 2) and its ancestors.
struct CgroupLimits {
  std::optional<int64_t> cpus;  ///< rounded up
  std::optional<int64_t> bytes;
};

CgroupLimits cgroup_limits(const std::string& membership, const std::string& mount);
/// Those of this process. There are none outside Linux.
CgroupLimits cgroup_limits();

/// As many threads as can run at once on the fast cores, within the cgroup's quota.
int usable_threads(const CgroupLimits& cgroup, const Topology& cores = Topology::of_caller());

/// The bytes of the machine's memory, or of the cgroup's share.
int64_t usable_memory(const CgroupLimits& cgroup);

}  // namespace tilewise
