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

/// Fills one plane with `Vectors` vectors of each input, from `first` on. The last vector is at
/// `last` in its line, so it may overlap the one before.
template <int Vectors, typename Element>
HWY_INLINE void stage_plane(const Gemm& gemm, int64_t first, int64_t last, Half* line) {
  const float* const* end = gemm.a + gemm.staged->count;
  for (const float* const* input = gemm.a; input != end; ++input, line += chunk_side) {
    const Element* source = reinterpret_cast<const Element*>(*input) + first;
    const auto place = [&](int v) { return v + 1 < Vectors ? v * f16_lanes : last; };
    Halves values[Vectors];
    TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) values[v] = load_as_halves(source + place(v));
    TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) store_halves(values[v], line + place(v));
  }
}

/// The last plane, if it has fewer than chunk_side values of each input.
template <typename Element>
HWY_INLINE void stage_rest(const Gemm& gemm, int64_t first, int64_t count, Half* line) {
  const int64_t last = count - f16_lanes;
  if (count > 3 * f16_lanes) return stage_plane<4, Element>(gemm, first, last, line);
  if (count > 2 * f16_lanes) return stage_plane<3, Element>(gemm, first, last, line);
  if (count > f16_lanes) return stage_plane<2, Element>(gemm, first, last, line);
  if (count == f16_lanes) return stage_plane<1, Element>(gemm, first, last, line);
  for (int64_t input = 0; input < gemm.staged->count; ++input, line += chunk_side) {
    store_octet(load_octet(reinterpret_cast<const Element*>(gemm.a[input]) + first, count), line);
  }
}

template <typename Element>
HWY_INLINE void stage_halves_of(const Gemm& gemm) {
  const StagedInputs inputs = *gemm.staged;  // a copy, which no store can alias
  const float* const* sources = gemm.a;
  const int64_t offset = gemm.a_offset;
  const int64_t whole = gemm.depth / chunk_side * chunk_side;
  for (int64_t input = 0; whole > 0 && input < inputs.count; ++input) {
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
  }
  if (whole == gemm.depth) return;
  uint32_t* last_plane = inputs.planes + whole / chunk_side * inputs.plane_words;
  stage_rest<Element>(gemm, offset + whole, gemm.depth - whole,
                      reinterpret_cast<Half*>(last_plane));
}

TILEWISE_KERNEL void stage_halves(const Gemm& gemm) {
  gemm.types.a == DType::f32 ? stage_halves_of<float>(gemm) : stage_halves_of<Half>(gemm);
}

}  // namespace
}  // namespace tilewise::cpu
