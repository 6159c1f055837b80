// From a tile of sums to the outputs. The engine cannot be trusted with a sum that is not finite,
// since an infinity's low half is NaN, or with a tiny one. Such a sum is computed again in float32.
// No other is, so an output never depends on its neighbours.
#pragma once

#include "cpu/simd/split/halves.h"

namespace tilewise::cpu {
namespace {

/// Up to chunk_side rows and columns of the product.
struct SumTile {
  float* sums;  ///< [chunk_side][chunk_side]
  const float* panel;
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;

  /// Takes off up to so many of its first rows.
  SumTile take(int64_t count) {
    SumTile taken = *this;
    taken.rows = smaller(count, rows);
    sums += taken.rows * chunk_side;
    row += taken.rows;
    rows -= taken.rows;
    return taken;
  }
};

HWY_INLINE const uint32_t* first_chunk(const Gemm& gemm, const float* panel) {
  return reinterpret_cast<const uint32_t*>(panel +
                                           (split_header_rows + gemm.b_first_row) * chunk_side);
}

/// Calls `visit(input, chunk)` for each chunk of each tap in the order of b, with the index of the
/// input that row 0 reads.
template <typename Visit>
HWY_INLINE void for_each_chunk(const Gemm& gemm, const TapShifts& shifts, const Visit& visit) {
  for (int64_t chunk = 0; chunk * chunk_side < gemm.depth; ++chunk) {
    for (int64_t tap = 0, line = 0; tap < gemm.taps;
         tap += shifts.columns, line += shifts.row_step) {
      for (int64_t x = 0; x < shifts.columns; ++x) visit(line + x * shifts.column_step, chunk);
    }
  }
}

/// Grows with the magnitude, but is largest for zero.
HWY_INLINE Bits rank_of(Vector x) { return bits_of(x) + bits_of(x) - hn::Set(naturals, 1); }

HWY_INLINE auto is_doubtful(Vector sum, Vector least) {
  const Vector magnitude = hn::Abs(sum);
  return hn::Or(hn::Not(magnitude < splat(infinity)),
                hn::And(magnitude<least, magnitude> hn::Zero(floats)));
}

/// For the vector of columns from `first` on.
HWY_INLINE bool has_doubtful_sum(const SumTile& tile, int64_t first) {
  Bits lowest = rank_of(hn::Zero(floats));
  Bits highest = hn::Zero(naturals);
  for (int64_t row = 0; row < tile.rows; ++row) {
    const Vector sum = Whole::load(tile.sums + row * chunk_side + first);
    lowest = hn::Min(lowest, rank_of(sum));
    highest = hn::Max(highest, bits_of(sum) + bits_of(sum));
  }
  const auto magnitude = [](Bits twice) { return hn::BitCast(floats, hn::ShiftRight<1>(twice)); };
  const Vector least = Whole::load(tile.panel + chunk_side + first);
  return !hn::AllFalse(floats, hn::Or(is_doubtful(magnitude(lowest + hn::Set(naturals, 1)), least),
                                      is_doubtful(magnitude(highest), least)));
}

/// One row against a vector of columns, with the inputs as they were given.
TILEWISE_KERNEL void sum_in_floats(const Gemm& gemm, const TapShifts& shifts, const SumTile& tile,
                                   int64_t row, int64_t first, float* target) {
  const FloatMode mode(Denormals::flush);
  const Vector unscale = Whole::load(tile.panel + first);
  const uint32_t* b =
      first_chunk(gemm, tile.panel) + first / line_words * tile_words + first % line_words;
  Vector sum = hn::Zero(floats);
  for_each_chunk(gemm, shifts, [&](int64_t input, int64_t chunk) {
    const float* a = gemm.a[tile.row + row + input] + gemm.a_offset + chunk * chunk_side;
    Vector part = hn::Zero(floats);
    for (int64_t k = 0; k < smaller(chunk_side, gemm.depth - chunk * chunk_side); ++k) {
      const Bits high = hn::Load(naturals, b + k % line_words * line_words);
      const Bits low = hn::Load(naturals, b + k % line_words * line_words + 2 * tile_words);
      const Vector weight = k < line_words ? first_of_pair(high) + first_of_pair(low)
                                           : second_of_pair(high) + second_of_pair(low);
      // Rounding may have taken a weight just past the largest float.
      constexpr float largest = 0x1.fffffep127F;
      const Vector bound = hn::Max(hn::Abs(weight), splat(largest));
      part = hn::MulAdd(splat(a[k]), clamp(weight * unscale, hn::Neg(bound), bound), part);
    }
    sum += part;
    b += chunk_words;
  });
  Whole::store(sum, target);
}

template <bool MayDoubt, typename Access>
HWY_INLINE void store_columns(const Gemm& gemm, const TapShifts& shifts, const SumTile& tile,
                              int64_t first, Access access) {
  const int64_t column = tile.column + first;
  const Vector unscale = Whole::load(tile.panel + first);
  const Vector bias = gemm.bias != nullptr ? access.load(gemm.bias + column) : hn::Zero(floats);
  const Vector low = splat(gemm.activation.low);
  const Vector high = splat(gemm.activation.high);
  const int64_t offset = gemm.c_offset + column;
  float* const* c = gemm.c + tile.row;
  const float* const* addend = gemm.addend != nullptr ? gemm.addend + tile.row : nullptr;
  for (int64_t row = 0, rows = tile.rows; row < rows; ++row) {
    const Vector sum = Whole::load(tile.sums + row * chunk_side + first);
    Vector value = hn::MulAdd(sum, unscale, bias);
    if constexpr (MayDoubt) {
      const auto doubtful = is_doubtful(sum, Whole::load(tile.panel + chunk_side + first));
      if (!hn::AllFalse(floats, doubtful)) {
        float again[lanes];
        sum_in_floats(gemm, shifts, tile, row, first, again);
        value = hn::IfThenElse(doubtful, Whole::load(again) + bias, value);
      }
    }
    if (addend != nullptr) value += access.load(addend[row] + offset);
    access.store(clamp(value, low, high), c[row] + offset);
  }
}

TILEWISE_KERNEL void store_tile(const Gemm& gemm, const TapShifts& shifts, const SumTile& tile) {
  for_each_vector(tile.columns, [&](int64_t first, auto access) {
    has_doubtful_sum(tile, first) ? store_columns<true>(gemm, shifts, tile, first, access)
                                  : store_columns<false>(gemm, shifts, tile, first, access);
  });
}

}  // namespace
}  // namespace tilewise::cpu
