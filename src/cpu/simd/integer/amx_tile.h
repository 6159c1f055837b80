// A tile of an integer product, summed in AMX's registers of 16 × 16 words. Numbers 0 to 3 hold
// sums, 4 and 5 hold a, and 6 and 7 hold b.
#pragma once

#include "core/prefetch.h"
#include "cpu/simd/amx.h"
#include "cpu/simd/integer/words.h"

namespace tilewise::cpu {
namespace {

constexpr int side = TileUnit::side;
constexpr int tile_rows = 2 * side;
constexpr int tile_vectors = 4;
constexpr int word_step = side;
constexpr int column_words = 1;
constexpr double speed = 16;
constexpr bool uses_tile_unit = true;

/// One or two registers each way, against a panel that is `Width` words wide.
template <int Width, bool Tall, bool Wide>
HWY_INLINE void sum_registers(TileUnit& unit, const IntegerGemm& gemm, const int32_t* a,
                              const int32_t* b, const char* prefetch, int64_t prefetch_step,
                              int32_t* target) {
  constexpr int64_t target_stride = tile_vectors * lanes;
  constexpr int prefetches = 16;
  const int64_t a_stride = gemm.a_stride;
  unit.zero<0>();
  if constexpr (Wide) unit.zero<1>();
  if constexpr (Tall) unit.zero<2>();
  if constexpr (Tall && Wide) unit.zero<3>();
  for (const int32_t* end = a + gemm.words; a != end; a += side, b += side * Width) {
    unit.load<4>(a, a_stride);
    unit.load<6>(b, Width);
    unit.multiply_bytes<0, 4, 6>();
    if constexpr (Wide) unit.load<7>(b + side, Width);
    if constexpr (Wide) unit.multiply_bytes<1, 4, 7>();
    if constexpr (Tall) unit.load<5>(a + side * a_stride, a_stride);
    if constexpr (Tall) unit.multiply_bytes<2, 5, 6>();
    if constexpr (Tall && Wide) unit.multiply_bytes<3, 5, 7>();
    if (prefetch_step == 0) continue;
    TILEWISE_UNROLL for (int i = 0; i < prefetches; ++i) {
      prefetch_line<Cache::second>(prefetch + i * prefetch_step / (2 * prefetches));
    }
    prefetch += prefetch_step / 2;
  }
  unit.store<0>(target, target_stride);
  if constexpr (Wide) unit.store<1>(target + side, target_stride);
  target += side * target_stride;
  if constexpr (Tall) unit.store<2>(target, target_stride);
  if constexpr (Tall && Wide) unit.store<3>(target + side, target_stride);
}

/// As that of vector_tile.h.
template <int Vectors, bool Tall = true>
TILEWISE_KERNEL void sum_tile(TileUnit& unit, const IntegerGemm& gemm, const int32_t* a,
                              int64_t rows, const int32_t* b, const char* prefetch,
                              int64_t prefetch_step, int32_t* target) {
  if constexpr (Tall) {
    if (rows <= side)
      return sum_tile<Vectors, false>(unit, gemm, a, rows, b, prefetch, prefetch_step, target);
  }
  constexpr int width = Vectors * side;
  sum_registers<width, Tall, (Vectors > 1)>(unit, gemm, a, b, prefetch, prefetch_step, target);
  if constexpr (Vectors > 2) {
    prefetch += gemm.words / word_step * (prefetch_step / 2);
    sum_registers<width, Tall, (Vectors > 3)>(unit, gemm, a, b + 2 * side, prefetch, prefetch_step,
                                              target + 2 * side);
  }
}

}  // namespace
}  // namespace tilewise::cpu
