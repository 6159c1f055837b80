// Rounding a and b to float16, and laying them out in chunks. The product reads no padding of a, so
// the end of a last line is left as it is.
#pragma once

#include "cpu/simd/float16/vector.h"

namespace tilewise::cpu {
namespace {

void pack_half_panel(const float* rows, int64_t taps, int64_t depth, float* panel) {
  const LineAccess whole(chunk_side);
  auto* target = reinterpret_cast<Half*>(panel);
  for (int64_t first = 0; first < depth; first += chunk_side) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t k = first; k < first + chunk_side; ++k, target += chunk_side) {
        whole.store(k < depth ? whole.load(rows + (tap * depth + k) * chunk_side) : zero_line(),
                    target);
      }
    }
  }
}

/// From 1 to chunk_side values. The last vector may overlap the one before.
template <typename Element>
HWY_INLINE void stage_values(const Element* source, int64_t count, Half* line) {
  if (count < f16_lanes) return store_octet(load_octet(source, count), line);
  const int64_t last = count - f16_lanes;
  for (int64_t i = 0; i < last; i += f16_lanes) store_halves(load_as_halves(source + i), line + i);
  store_halves(load_as_halves(source + last), line + last);
}

template <typename Element>
HWY_INLINE void stage_halves_of(const Gemm& gemm) {
  const StagedInputs inputs = *gemm.staged;  // a copy, which no store can alias
  const float* const* sources = gemm.a;
  const int64_t offset = gemm.a_offset;
  const int64_t whole = gemm.depth / chunk_side * chunk_side;
  const int64_t rest = gemm.depth - whole;
  for (int64_t input = 0; input < inputs.count; ++input) {
    const Element* source = reinterpret_cast<const Element*>(sources[input]) + offset;
    auto* line = reinterpret_cast<Half*>(inputs.planes + input * line_words);
    for (const Element* end = source + whole; source != end; source += chunk_side) {
      Halves values[chunk_side / f16_lanes];
      TILEWISE_UNROLL for (int i = 0; i < chunk_side; i += f16_lanes) values[i / f16_lanes] =
          load_as_halves(source + i);
      TILEWISE_UNROLL for (int i = 0; i < chunk_side; i += f16_lanes)
          store_halves(values[i / f16_lanes], line + i);
      line += 2 * inputs.plane_words;
    }
    if (rest > 0) stage_values(source, rest, line);
  }
}

TILEWISE_KERNEL void stage_halves(const Gemm& gemm) {
  gemm.types.a == DType::f32 ? stage_halves_of<float>(gemm) : stage_halves_of<Half>(gemm);
}

}  // namespace
}  // namespace tilewise::cpu
