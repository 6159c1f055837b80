// A convolution that needs scratch for each output goes a patch at a time, so that it needs little.
#pragma once

#include "cpu/conv/algorithm.h"

namespace tilewise::cpu {

/// The most outputs in a patch.
struct PatchSize {
  int64_t images;
  int64_t rows;
  int64_t columns;

  int64_t count_in(const ConvShape& conv) const {
    return ceil_div(conv.batch, images) * ceil_div(conv.y.output, rows) *
           ceil_div(conv.x.output, columns);
  }
};

/// Each takes time and memory to set up.
inline constexpr int64_t most_patches = 1 << 13;

/// Runs the routines that `configure` makes for the patches, one after another.
ConvRoutine configure_patches(const Convolution& conv, const PatchSize& size,
                              FunctionRef<ConvRoutine(const Convolution&)> configure);

}  // namespace tilewise::cpu
