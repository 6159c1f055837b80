// When a tile may go through Winograd's transforms, on any device.
//
// The transforms mix all the inputs of a tile, so each output gets an error in proportion to their
// root mean square, whatever it reads itself. A tile is therefore safe only if each of its outputs
// reads at least one input that is not far below that mean. Other tiles are convolved directly.
//
// Inputs are compared by their energy: the square of the value, times the gain of its channel (see
// backend/winograd_weights.h).
#pragma once

#include "winograd/schemes.h"

namespace tilewise::winograd {

/// A tile with more energy, or with NaN, is unsafe: its transforms could overflow.
inline constexpr float most_tile_energy = 0x1p100F;
/// A tile with less is safe only if it is all zeros: its squares may have underflowed.
inline constexpr float least_tile_energy = 0x1p-80F;

/// Each output must read an input with more than this share of the tile's mean energy: a quarter of
/// its root mean square for 8 × 8 points, and a sixteenth for the more accurate schemes.
inline float least_energy_share(const Schemes& schemes) {
  return schemes.is_largest() ? 1.0F / 16 : 1.0F / 256;
}

/// The error of a sum grows with its length, and the output transform amplifies it. So the input
/// channels are summed in passes of this many, which keeps the relative error under 1e-5.
inline int64_t channels_per_pass(const Schemes& schemes) {
  return schemes.is_largest() ? 256 : 2048;
}

}  // namespace tilewise::winograd
