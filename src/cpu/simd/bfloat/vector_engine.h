// Tiles of a bfloat16 product, summed in vector registers by the dot products of AVX512-BF16.
#pragma once

#include "core/prefetch.h"
#include "cpu/simd/bfloat/gemm.h"

namespace tilewise::cpu {
namespace {

/// It is in assembly for the same reason as accumulate().
HWY_INLINE void add_pair_products(Vector& sum, Bits a, Bits b) {
  asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
}

class VectorEngine {
 public:
  static constexpr int64_t tile_rows = 12;
  static constexpr double speed = 2;

  /// Tiles are about equal, since a low one cannot hide the latency of its sums.
  static int64_t height_for(int64_t rows) { return parts_in(rows, parts_in(rows, tile_rows)); }

  explicit VectorEngine(const Gemm& gemm)
      : gemm_(&gemm),
        store_(store_rows_for<BFloat16>(gemm.types)),
        stores_at_once_(gemm.addend == nullptr && !has_function(gemm.activation)) {}

  void sum(OutputTile tile, const uint32_t* panel, Prefetcher& prefetcher) {
    alignas(64) float sums[tile_rows * chunk_side];
    if (!stores_at_once_) tile.sums = sums;
    prefetch_outputs(*gemm_, tile);
    tile.columns > lanes ? sum_rows<tile_rows, 2>(tile, panel, prefetcher)
                         : sum_rows<tile_rows, 1>(tile, panel, prefetcher);
    if (!stores_at_once_) store_(*gemm_, tile);
  }

  void finish() {}

 private:
  template <int Rows, int Vectors>
  void sum_rows(const OutputTile& tile, const uint32_t* panel, Prefetcher& prefetcher) const {
    if (tile.rows == Rows) return sum_registers<Rows, Vectors>(*gemm_, tile, panel, prefetcher);
    if constexpr (Rows > 1) sum_rows<Rows - 1, Vectors>(tile, panel, prefetcher);
  }

  template <int Rows, int Vectors>
  TILEWISE_KERNEL static void sum_registers(const Gemm& gemm, const OutputTile& tile,
                                            const uint32_t* b, Prefetcher& prefetcher) {
    // So few rows wait for b, which then comes fastest if it is prefetched evenly, line by line.
    constexpr bool streams = Rows <= 4;
    Vector sums[Rows][Vectors];
    TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = hn::Zero(floats);
    }
    for (ChunkCursor<> chunk(gemm, tile.row); !chunk.is_done(); chunk.advance()) {
      const uint32_t* a = chunk.line();
      for (int64_t pair = 0, pairs = chunk.pairs(); pair < pairs; ++pair) {
        Bits weights[Vectors];
        TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
          weights[v] = hn::Load(naturals, b + v * tile_words + pair * line_words);
          if constexpr (streams)
            prefetch_line(b + (2 * pair + v) * line_words + streaming_distance);
        }
        TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
          const Bits factor = hn::Set(naturals, a[r * line_words + pair]);
          TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
            add_pair_products(sums[r][v], factor, weights[v]);
          }
        }
      }
      b += bfloat_chunk_words;
      if constexpr (!streams) prefetcher.advance();
    }
    if (tile.sums == nullptr) {
      return gemm.types.c == DType::f32 ? store_outputs<float>(gemm, tile, sums)
                                        : store_outputs<BFloat16>(gemm, tile, sums);
    }
    float* target = tile.sums;
    TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
        Whole::store(sums[r][v], target + r * chunk_side + v * lanes);
      }
    }
  }

  /// As store_rows does, but from the registers. A shallow product spends much of its time here.
  template <typename Output, int Rows, int Vectors>
  HWY_INLINE static void store_outputs(const Gemm& gemm, const OutputTile& tile,
                                       const Vector (&sums)[Rows][Vectors]) {
    const LineAccess access(tile.columns);
    const Line bias = gemm.bias != nullptr ? access.load(gemm.bias + tile.column) : zero_line();
    const Vector low = splat(gemm.activation.low);
    const Vector high = splat(gemm.activation.high);
    const int64_t offset = gemm.c_offset + tile.column;
    float* const* c = gemm.c + tile.row;
    TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      Line line = zero_line();
      TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
        line.vectors[v] = clamp(sums[r][v] + bias.vectors[v], low, high);
      }
      access.store(line, reinterpret_cast<Output*>(c[r]) + offset);
    }
  }

  const Gemm* gemm_;
  StoreRows store_;
  bool stores_at_once_;  // and then a tile has no room for its sums
};

}  // namespace
}  // namespace tilewise::cpu
