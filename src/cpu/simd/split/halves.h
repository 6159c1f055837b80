// Splitting floats into two bfloat16 each. A word has the elements k and k + 16 of a chunk, which
// needs no shuffle, and is as good as any other order if both operands have it.
#pragma once

#include "core/float_mode.h"
#include "cpu/simd/chunks.h"

namespace tilewise::cpu {
namespace {

/// Of b: two tiles of high halves, and then two of low ones.
constexpr int64_t chunk_words = 4 * tile_words;

struct Halves {
  Bits high;
  Bits low;
};

/// Veltkamp's splitting. The high half is not finite if |x| is near 2^112 or beyond.
HWY_INLINE Halves split(Vector x) {
  const Vector high = hn::NegMulAdd(x, splat(0x10000), x * splat(0x10001));
  return {bits_of(high), bits_of(x - high) + hn::Set(naturals, 0x8000)};
}

HWY_INLINE void store_pairs(const Halves& first, const Halves& second, uint32_t* high,
                            uint32_t* low) {
  hn::Store(hn::ShiftRight<16>(first.high) | upper_half(second.high), naturals, high);
  hn::Store(hn::ShiftRight<16>(first.low) | upper_half(second.low), naturals, low);
}

/// Lanes from `count` on are zero.
HWY_INLINE Vector load_up_to(const float* source, int64_t count) {
  if (count >= lanes) return Whole::load(source);
  return count > 0 ? Part{count}.load(source) : hn::Zero(floats);
}

TILEWISE_KERNEL void split_inputs(const Gemm& gemm) {
  const StagedInputs& inputs = *gemm.staged;
  const FloatMode mode(Denormals::flush);
  const int64_t plane = inputs.plane_words;
  const int64_t depth = gemm.depth;
  for (int64_t input = 0; input < inputs.count; ++input) {
    const float* a = gemm.a[input] + gemm.a_offset;
    uint32_t* high = inputs.planes + input * line_words;
    const auto split_chunk = [&](const auto& load) {
      TILEWISE_UNROLL for (int64_t i = 0; i < line_words; i += lanes) {
        store_pairs(split(load(i)), split(load(i + line_words)), high + i, high + plane + i);
      }
    };
    int64_t k = 0;
    for (; k + chunk_side <= depth; k += chunk_side, high += 2 * plane)
      split_chunk([&](int64_t i) { return Whole::load(a + k + i); });
    if (k < depth) split_chunk([&](int64_t i) { return load_up_to(a + k + i, depth - k - i); });
  }
}

/// A column's weights are scaled by a power of 2, so that their low halves are not denormal and
/// their high halves are finite. The header has the factor that undoes this, and then the least
/// sum beside which the terms that the engine flushes do not count. Gives the scale.
HWY_INLINE Vector write_header(const float* rows, int64_t count, float* header) {
  Vector largest = splat(smallest_normal);
  for (int64_t row = 0; row < count; ++row) {
    const Vector magnitude = hn::Abs(Whole::load(rows + row * chunk_side));
    largest = hn::Max(largest, hn::IfThenElseZero(magnitude < splat(infinity), magnitude));
  }
  const Vector power = largest & splat(infinity);
  const Vector scaled_power = clamp(power, splat(1), splat(0x1p95F));
  Whole::store(power / scaled_power, header);
  Whole::store(scaled_power * splat(0x1p-80F), header + chunk_side);
  return scaled_power / power;
}

void pack_split_panel(const float* rows, int64_t taps, int64_t depth, float* panel) {
  const FloatMode mode(Denormals::flush);
  for (int64_t column = 0; column < chunk_side; column += lanes) {
    const Vector scale = write_header(rows + column, taps * depth, panel + column);
    const auto halves_at = [&](int64_t tap, int64_t k) -> Halves {
      if (k >= depth) return {hn::Zero(naturals), hn::Zero(naturals)};
      const Vector weight = scale * Whole::load(rows + (tap * depth + k) * chunk_side + column);
      const auto is_finite = hn::RebindMask(naturals, hn::Abs(weight) < splat(infinity));
      const Halves halves = split(weight);
      return {hn::IfThenElse(is_finite, halves.high, bits_of(weight)),
              hn::IfThenElseZero(is_finite, halves.low)};
    };
    uint32_t* chunk = reinterpret_cast<uint32_t*>(panel + split_header_rows * chunk_side) +
                      column / line_words * tile_words + column % line_words;
    for (int64_t first = 0; first < depth; first += chunk_side) {
      for (int64_t tap = 0; tap < taps; ++tap, chunk += chunk_words) {
        for (int64_t i = 0; i < line_words; ++i) {
          store_pairs(halves_at(tap, first + i), halves_at(tap, first + i + line_words),
                      chunk + i * line_words, chunk + 2 * tile_words + i * line_words);
        }
      }
    }
  }
}

}  // namespace
}  // namespace tilewise::cpu
