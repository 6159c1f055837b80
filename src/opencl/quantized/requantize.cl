// A strided copy of ELEMENTs from one quantisation to another. ops/movement.h has the formula.
#include "opencl/kernels/indexing.clh"
#include "opencl/movement/movement_parameters.h"

kernel void requantize(const RequantizeParameters p, OUT(target), IN(source)) {
  OPEN(ELEMENT, target);
  OPEN(const ELEMENT, source);
  UNROLLED for (int turn = 0; turn < per_item; ++turn) {
    if (element_index(turn) >= p.elements.count) break;
    const Offsets at = offsets_at(&p.elements, element_index(turn));
    const float steps = rint((float)(source[at.of[1]] - p.from_zero) * p.multiplier);
    target[at.of[0]] = clamp(steps + p.to_zero, p.lowest, p.highest);
  }
}
