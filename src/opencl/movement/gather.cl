// Gather and GatherElements, which differ only in the strides of their loops.
#include "opencl/kernels/bad_index.clh"
#include "opencl/kernels/elements.clh"
#include "opencl/movement/movement_parameters.h"

kernel void gather(const GatherParameters p, OUT(output), IN(input), IN(indices), OUT(report)) {
  OPEN(uchar, output);
  OPEN(const uchar, input);
  OPEN(const uchar, indices);
  OPEN(long, report);
  if (get_global_id(0) >= p.elements.count) return;
  const Offsets at = offsets_at(&p.elements, get_global_id(0));
  const int index = checked_index(load_integer(indices, at.of[2], p.index), p.size, report);
  if (index < 0) return;
  const int source = at.of[1] + index * p.stride;
  store_bits(load_bits(input, source, p.element), output, at.of[0], p.element);
}
