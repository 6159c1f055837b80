// Lays weights of any strides out as matrices that are filled up with zeros, and scales their
// columns.
#include "opencl/conv/pack.clh"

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

  const float weight = weight_at(&p, source, scale, batch, row, column);
  store(target, batch.of[1] + row * p.padded_columns.value + place, weight);
}
