// Where the GEMM finds the elements of its two sides.
#ifndef TILEWISE_GEMM_SOURCE_H
#define TILEWISE_GEMM_SOURCE_H

#include "gemm_tile.h"

/// Where the window of an output pixel begins.
typedef struct {
  uint offset;
  Point corner;
} Window;

/// What a depth adds to that.
typedef struct {
  uint offset;
  Point shift;
  bool exists;
} Tap;

INLINE Window window_of(const Convolution* conv, const Part* part, int row) {
  const int x = take(&row, part->width) * conv->stride.x - part->pad.x;
  const int y = take(&row, part->height) * conv->stride.y - part->pad.y;
  return (Window){offset_of(conv->input, row, 0, y, x), {y, x}};
}

INLINE Tap tap_of(const Convolution* conv, const Part* part, int k) {
  const bool exists = k < part->depth;
  const int channel = take(&k, conv->channels);
  const int x = take(&k, part->kernel_width) * conv->dilation.x;
  const int y = k * conv->dilation.y;
  return (Tap){offset_of(conv->input, 0, channel, y, x), {y, x}, exists};
}

/// Tensor cores want no branch, so that this can mix with their products. The portable loop takes
/// fewer registers with one.
INLINE bool meets_image(const Convolution* conv, Window window, Tap tap) {
#if STAGES > 0
  return tap.exists & is_within(window.corner.y + tap.shift.y, conv->size.y) &
         is_within(window.corner.x + tap.shift.x, conv->size.x);
#else
  return tap.exists && is_within(window.corner.y + tap.shift.y, conv->size.y) &&
         is_within(window.corner.x + tap.shift.x, conv->size.x);
#endif
}

/// What a work-item fetches from: one vector of the depth in several rows of the input, and one
/// vector of the columns in several rows of the weights.
typedef struct {
  const Convolution* conv;
  const Part* part;
  Floats input;
  Floats weights;  ///< the next to be fetched
  int access;
  Window windows[INPUT_LOADS];
} Source;

/// The row of the tile that a work-item's window `i` is for.
INLINE int fetched_row(int i) {
  return (uint)get_local_id(0) / DEPTH_VECTORS + i * (ITEMS / DEPTH_VECTORS);
}

/// Member by member: Mesa 25.0 can lose a whole struct that is stored into a private array.
INLINE void set_window(Source* from, int i, Window window) {
  from->windows[i].offset = window.offset;
  from->windows[i].corner.y = window.corner.y;
  from->windows[i].corner.x = window.corner.x;
}

/// Columns past the last repeat it, so that only the depth needs a check.
INLINE void aim_at_weights(Source* from, int first_column, int k) {
  const uint item = get_local_id(0);
  const int stride = from->conv->weight_stride;
  const int row = from->part->first_depth + k + item / COLUMN_VECTORS % DEPTH;
  const int column = first_column + item % COLUMN_VECTORS * VECTOR;
  from->weights = advanced(from->weights, row * stride + min(column, stride - VECTOR));
}

/// Rows past the last repeat it too.
INLINE void aim(Source* from, int access, int first_row, int rows, int first_column, int k) {
  from->access = begins_vector(from->input, VECTOR) ? access : by_element;
  UNROLLED for (int i = 0; i < INPUT_LOADS; ++i) {
    const int row = first_row + fetched_row(i);
    set_window(from, i, window_of(from->conv, from->part, min(row, rows - 1)));
    // Copies pass the cache by, so they would be slow to repeat a row. This puts it out of the
    // image.
    if (STAGES > 0 && row >= rows) from->windows[i].corner.y = INT_MIN;
  }
  aim_at_weights(from, first_column, k);
}

#endif
