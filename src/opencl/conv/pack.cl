// Lays weights of any strides out as matrices that are filled up with zeros, and scales their
// columns.
#include "opencl/conv/convolution_parameters.h"
#include "opencl/kernels/floats.clh"

/// Of 16 sums in a row, tensor cores give a work-item two pairs that lie 8 apart. This makes those
/// four neighbouring columns.
INLINE int interleaved_column(int place) {
  return place / 16 * 16 + place % 8 / 2 * 4 + place % 16 / 8 * 2 + place % 2;
}

kernel void pack(const PackParameters p, IN(source), OUT(target), IN(scale) OVERFLOW_FLAG) {
  OPEN_FLOATS(source, 0);
  OPEN_FLOATS(target, 1);
  OPEN(const float, scale);
  int index = get_global_id(0);
  const int place = take(&index, p.padded_columns);
  const int column = p.interleaves ? interleaved_column(place) : place;
  const int row = take(&index, p.padded_rows);
  if (index >= p.batches.count) return;
  const Offsets batch = offsets_at(&p.batches, index);

  float weight = 0;
  if (row < p.rows.count && column < p.columns.count) {
    weight = load(source, batch.of[0] + offsets_at(&p.rows, row).of[0] +
                              offsets_at(&p.columns, column).of[0]);
    if (p.has_scale) weight *= scale[batch.of[2] + column];
  }
  store(target, batch.of[1] + row * p.padded_columns.value + place, weight);
}
