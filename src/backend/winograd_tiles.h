// The Winograd algorithms that a convolution can take, on any device.
#pragma once

#include <string>
#include <vector>

#include "ops/window.h"

namespace tilewise {

/// The outputs of each tile that applies, smallest first. Both axes have as many points, unless the
/// kernel has one tap along one of them.
std::vector<Size2d> winograd_tiles(const Window2d& window);

/// As "winograd_f4x4_3x3".
std::string winograd_name(Size2d tile, Size2d kernel);

}  // namespace tilewise
