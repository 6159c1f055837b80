#pragma once

#include "opencl/gpu.h"

namespace tilewise::opencl {

/// Whether a small product by warpgroups, at the far end of as much local memory as any tile takes,
/// builds, runs and is right. Neither is documented to work under OpenCL.
bool warpgroups_work(const Gpu& gpu);

}  // namespace tilewise::opencl
