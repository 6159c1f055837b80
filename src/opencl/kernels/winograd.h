// What the stages of Winograd convolution share. The transforms' matrices are constants of the
// program, so once the loops are unrolled, a coefficient of 0 costs nothing and one of ±1 is an
// addition.
#ifndef TILEWISE_WINOGRAD_H
#define TILEWISE_WINOGRAD_H

#include "block.h"

/// Where a channel of a tile of the run lies in the output of the convolution.
INLINE Block block_of(const Tiles* tiles, Point size, int tile, int channel) {
  int image = tiles->first + tile;
  const int left = take(&image, tiles->across) * size.x;
  const int top = take(&image, tiles->down) * size.y;
  return (Block){image, channel, {top, left}};
}

/// The offset of its first transformed element.
INLINE int stored_at(const Tiles* tiles, int tile, int channel) {
  return offsets_at(&tiles->stored, tile).of[0] + channel;
}

/// The product of a row of a matrix with `count` values that are `step` apart.
INLINE float dot_row(const float* row, const float* values, int count, int step) {
  float sum = -0.0f;  // which, unlike 0, changes nothing that is added to it
  UNROLLED for (int i = 0; i < count; ++i) {
    if (row[i] != 0) sum = fma(row[i], values[i * step], sum);
  }
  return sum;
}

#endif
