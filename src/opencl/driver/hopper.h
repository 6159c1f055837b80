// Programs with the instructions of kernels/warpgroups.clh. NVIDIA's driver compiles source for a
// target that lacks them, but its binaries are PTX text, which can be edited and loaded again. That
// is not documented, so nothing relies on it before conv/warpgroup_probe.h has seen it work.
#pragma once

#include <optional>
#include <string>

namespace tilewise::opencl {

/// The binary with its hidden instructions in force. Nothing, if it has none.
std::optional<std::string> for_hopper(std::string binary);

}  // namespace tilewise::opencl
