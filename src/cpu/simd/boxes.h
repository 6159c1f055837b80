#pragma once

#include "cpu/simd/vector.h"

namespace tilewise::cpu {
namespace {

/// A box with a NaN has a NaN area, which makes each comparison false, as in the reference.
TILEWISE_KERNEL bool overlaps_any(const Box& box, const BoxColumns& others, float threshold) {
  const Vector zero = hn::Zero(floats);
  const auto shared_length = [&](float start, float end, const float* starts, const float* ends) {
    return hn::Min(splat(end), Whole::load(ends)) - hn::Max(splat(start), Whole::load(starts));
  };
  for (int64_t i = 0; i < others.count; i += lanes) {
    const Vector height = shared_length(box.top, box.bottom, others.tops + i, others.bottoms + i);
    // Most boxes are far apart.
    if (hn::AllFalse(floats, height > zero)) continue;
    const Vector width = shared_length(box.left, box.right, others.lefts + i, others.rights + i);
    const Vector shared = hn::Max(height, zero) * hn::Max(width, zero);
    const Vector ratio = shared / (splat(box.area) + Whole::load(others.areas + i) - shared);
    const auto hides = hn::And(shared > zero, ratio > splat(threshold));
    if (!hn::AllFalse(floats, hides)) return true;
  }
  return false;
}

}  // namespace
}  // namespace tilewise::cpu
