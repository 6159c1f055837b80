// The launch between the transforms of a Winograd convolution.
#pragma once

#include "opencl/conv/gemm_tiles.h"
#include "opencl/conv/winograd_transforms.h"

namespace tilewise::opencl {

/// The transformed filters: [element][input channel][output channel], filled up as for the GEMM.
TensorInfo transformed_filters(const Convolution& conv, const Schemes& schemes);

struct WinogradWeights {
  Slot filters;
  /// For the tiles that are convolved directly: as pack_for_gemm() gives them, in float32.
  Slot plain;
};

/// From `inputs` to `products`, which have no gaps and whole vectors of channels. It reads the
/// flags of the former, and writes those of the latter.
void add_products(Launches& launches, const Schemes& schemes, const GemmTile& tile,
                  const Convolution& conv, const WinogradWeights& weights,
                  const Transformed& inputs, const Transformed& products);

}  // namespace tilewise::opencl
