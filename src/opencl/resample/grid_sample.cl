// GridSample over two axes, nearest or linear.
#include "opencl/resample/sampling.clh"

/// The element that stands for an index, which may lie beyond an edge.
INLINE int source_of(const GridSampleParameters* p, long index, int size) {
  if (index >= 0 && index < size) return index;
  if (p->border == border_zeros) return -1;
  if (p->border == border_edge || size == 1) return index < 0 ? 0 : size - 1;
  // With aligned corners the mirrors are the outermost elements, and else lie just beyond them.
  const int beyond = !p->align_corners;
  const long period = 2L * (size - 1 + beyond);
  const long phase = (index < 0 ? -index - beyond : index) % period;
  return phase < size ? phase : period - beyond - phase;
}

INLINE Taps taps_at(const GridSampleParameters* p, float coordinate, int size) {
  const float position = bounded(p->align_corners ? (coordinate + 1) * 0.5f * (size - 1)
                                                  : ((coordinate + 1) * size - 1) * 0.5f);
  const float first = p->is_nearest ? rint(position) : floor(position);
  const float fraction = p->is_nearest ? 0 : position - first;
  const int second = p->is_nearest ? -1 : source_of(p, (long)first + 1, size);
  return (Taps){{source_of(p, first, size), second}, {1 - fraction, fraction}};
}

kernel void grid_sample(const GridSampleParameters p, OUT(output), IN(input),
                        IN(grid) OVERFLOW_FLAG) {
  OPEN_FLOATS(output, 0);
  OPEN_FLOATS(input, 1);
  OPEN_FLOATS(grid, 2);
  if (get_global_id(0) >= p.elements.count) return;
  const Offsets at = offsets_at(&p.elements, get_global_id(0));
  const Taps x = taps_at(&p, load(grid, at.of[2]), p.size.x);
  const Taps y = taps_at(&p, load(grid, at.of[2] + p.coordinate_stride), p.size.y);
  store(output, at.of[0], reduce_taps(advanced(input, at.of[1]), p.strides, y, x, true));
}
