// A matrix product with so few columns that they would leave most lanes idle. The depth lies across
// the vector instead, and the lanes of each sum are added up at the end.
#pragma once

#include "cpu/simd/epilogue.h"

namespace tilewise::cpu {
namespace {

template <int Columns>
struct DotTile {
  /// As many as keep the sums in twelve registers, and their pointers in six.
  static constexpr int rows = Columns == 1 ? 6 : 12 / Columns;

  void add_tap(const Gemm& gemm, const float* const (&a)[rows], const float* b) {
    for_each_vector(gemm.depth, [&](int64_t k, auto access) {
      Vector weights[Columns];
      TILEWISE_UNROLL for (int c = 0; c < Columns; ++c) {
        weights[c] = access.load(b + c * gemm.b_rows + k);
      }
      TILEWISE_UNROLL for (int r = 0; r < rows; ++r) {
        const Vector values = access.load(a[r] + k);
        TILEWISE_UNROLL for (int c = 0; c < Columns; ++c) {
          sums[r][c] = hn::MulAdd(values, weights[c], sums[r][c]);
        }
      }
    });
  }

  void store(const Gemm& gemm, int64_t first_row) const {
    const Vector low = splat(gemm.activation.low);
    const Vector high = splat(gemm.activation.high);
    TILEWISE_UNROLL for (int r = 0; r < rows; ++r) {
      const int64_t row = first_row + r;
      if (row >= gemm.rows) break;
      TILEWISE_UNROLL for (int c = 0; c < Columns; ++c) {
        Vector total = hn::SumOfLanes(floats, sums[r][c]);
        if (gemm.bias != nullptr) total += splat(gemm.bias[c]);
        gemm.c[row][gemm.c_offset + c] = hn::GetLane(clamp(total, low, high));
      }
    }
  }

  Vector sums[rows][Columns];
};

template <int Columns>
TILEWISE_KERNEL void dot_tiles(const Gemm& arguments) {
  const Gemm gemm = arguments;  // a copy, which no store can alias
  using Tile = DotTile<Columns>;
  for (int64_t row = 0; row < gemm.rows; row += Tile::rows) {
    Tile tile;
    TILEWISE_UNROLL for (auto& sums : tile.sums) {
      TILEWISE_UNROLL for (Vector& sum : sums) sum = hn::Zero(floats);
    }
    // A tile that reaches past the last row computes that one again.
    const int64_t last = gemm.rows - 1 - row;
    for (int64_t tap = 0; tap < gemm.taps; ++tap) {
      const float* const* table = gemm.a + tap * gemm.rows + row;
      const float* a[Tile::rows];
      TILEWISE_UNROLL for (int r = 0; r < Tile::rows; ++r) a[r] = table[smaller(r, last)];
      tile.add_tap(gemm, a, gemm.b + tap * gemm.depth);
    }
    tile.store(gemm, row);
  }
}

void dot_products(const Gemm& gemm) {
  constexpr void (*kernels[most_dot_columns])(const Gemm&) = {dot_tiles<1>, dot_tiles<2>,
                                                              dot_tiles<3>, dot_tiles<4>};
  const bool finishes_apart = gemm.addend != nullptr || has_denormal(gemm.bias, gemm.columns);
  Gemm product = gemm;
  if (finishes_apart) product.activation = {};
  {
    const FloatMode mode(Denormals::flush);
    kernels[gemm.columns - 1](product);
  }
  for (int64_t row = 0; finishes_apart && row < gemm.rows; ++row) {
    const float* residual = gemm.addend != nullptr ? gemm.addend[row] + gemm.c_offset : nullptr;
    finish_sums({gemm.c[row] + gemm.c_offset, gemm.columns, gemm.bias, residual}, gemm.activation);
  }
  apply_function(gemm);
}

}  // namespace
}  // namespace tilewise::cpu
