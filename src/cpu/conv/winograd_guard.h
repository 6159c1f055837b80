// The test of winograd/guard.h, for one tile on the CPU.
#pragma once

#include "cpu/conv/winograd_tiles.h"

namespace tilewise::cpu {

/// `energy` is what the input transform of `inputs` returned. `tile` says which outputs exist.
bool is_safe_tile(const Kernels& kernels, const Schemes& schemes, const OutputTile& tile,
                  const WinogradInputTile& inputs, float energy);

}  // namespace tilewise::cpu
