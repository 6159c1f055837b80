// A strided copy of UNITs, which are as wide as the strides allow, whatever the element type.
#include "opencl/kernels/indexing.clh"
#include "opencl/movement/movement_parameters.h"

kernel void copy(const CopyParameters p, OUT(target), IN(source)) {
  OPEN(uchar, target);
  OPEN(const uchar, source);

  // A view may begin in the middle of a unit, which only the run can tell.
  if (!is_aligned(target, sizeof(UNIT)) || !is_aligned(source, sizeof(UNIT))) {
    ROLLED for (int turn = 0; turn < per_item && element_index(turn) < p.elements.count; ++turn) {
      const Offsets at = offsets_at(&p.elements, element_index(turn));
      global uchar* to = target + (long)at.of[0] * (long)sizeof(UNIT);
      global const uchar* from = source + (long)at.of[1] * (long)sizeof(UNIT);
      for (uint byte = 0; byte < sizeof(UNIT); ++byte) to[byte] = from[byte];
    }
    return;
  }

  int targets[per_item];
  UNIT values[per_item];
  UNROLLED for (int turn = 0; turn < per_item; ++turn) {
    const Offsets at = offsets_at(&p.elements, min(element_index(turn), p.elements.count - 1));
    targets[turn] = at.of[0];
    values[turn] = ((global const UNIT*)source)[at.of[1]];
  }
  UNROLLED for (int turn = 0; turn < per_item; ++turn) {
    if (element_index(turn) >= p.elements.count) break;
    ((global UNIT*)target)[targets[turn]] = values[turn];
  }
}
