// Tiles of a bfloat16 product, summed in blocks of 2 × 2 by Arm's BFMMLA. Its operands are *quads*
// of four values along the depth. So a plane of a is [quad][input], and a chunk of b is
// [quad][column], and any two neighbours in those fill a vector.
#pragma once

#include "cpu/simd/bfloat/gemm.h"
#include "cpu/simd/mmla.h"

namespace tilewise::cpu {
namespace {

constexpr int64_t quad_values = 4;
constexpr int64_t quad_words = 2;
constexpr int64_t chunk_quads = chunk_side / quad_values;

template <typename Element>
HWY_INLINE void stage_quads_of(const Gemm& gemm) {
  const StagedInputs inputs = *gemm.staged;  // a copy, which no store can alias
  const int64_t depth = gemm.depth;
  const int64_t pitch = inputs.plane_words / chunk_quads;
  for (int64_t input = 0; input < inputs.count; ++input) {
    const auto* source = reinterpret_cast<const Element*>(gemm.a[input]);
    uint32_t* target = inputs.planes + input * quad_words;
    for (int64_t k = 0; k < depth; k += chunk_side) {
      BFloat16 line[chunk_side];
      LineAccess(smaller(chunk_side, depth - k)).stage(source + k, line);
      TILEWISE_UNROLL for (int i = 0; i < chunk_side; i += quad_values, target += pitch) {
        __builtin_memcpy(target, line + i, quad_values * sizeof(BFloat16));
      }
    }
  }
}

TILEWISE_KERNEL void stage_quads(const Gemm& gemm) {
  gemm.types.a == DType::f32 ? stage_quads_of<float>(gemm) : stage_quads_of<BFloat16>(gemm);
}

void pack_quads(const float* rows, int64_t taps, int64_t depth, float* panel) {
  auto* target = reinterpret_cast<uint16_t*>(panel);
  for (int64_t first = 0; first < depth; first += chunk_side) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t k = first; k < first + chunk_side; k += quad_values) {
        for (int64_t column = 0; column < chunk_side; column += lanes) {
          uint16x4x4_t quads;
          TILEWISE_UNROLL for (int i = 0; i < quad_values; ++i) {
            const float* row = rows + (tap * depth + k + i) * chunk_side;
            const Vector weights = k + i < depth ? Whole::load(row + column) : hn::Zero(floats);
            quads.val[i] = vshrn_n_u32(nearest_bfloats(weights).raw, 16);
          }
          vst4_u16(target, quads);
          target += lanes * quad_values;
        }
      }
    }
  }
}

class MmlaEngine {
 public:
  static constexpr int64_t tile_rows = 6;

  static int64_t height_for(int64_t /*rows*/) { return tile_rows; }

  explicit MmlaEngine(const Gemm& gemm)
      : gemm_(&gemm), store_(store_rows_for<BFloat16>(gemm.types)) {}

  void sum(OutputTile tile, const uint32_t* panel, Prefetcher& prefetcher) {
    alignas(64) float sums[tile_rows * chunk_side];
    tile.sums = sums;
    prefetch_outputs(*gemm_, tile);
    for (int64_t column = 0; column < tile.columns; column += 4 * group) {
      const Piece piece{tile.row, panel + column * quad_words, sums + column,
                        column == 0 ? &prefetcher : nullptr};
      tile.columns - column > 2 * group ? sum_rows<tile_rows / 2, 2 * group>(tile.rows, piece)
                                        : sum_rows<tile_rows / 2, group>(tile.rows, piece);
    }
    store_(*gemm_, tile);
  }

  void finish() {}

 private:
  /// The vectors of b that are loaded together. Each has two columns.
  static constexpr int group = 4;

  /// As many columns of a tile as the registers hold.
  struct Piece {
    int64_t row;
    const uint32_t* b;
    float* sums;
    Prefetcher* prefetcher;  ///< optional
  };

  template <int Pairs, int Blocks>
  void sum_rows(int64_t rows, const Piece& piece) const {
    if constexpr (Pairs > 1) {
      if (rows <= 2 * (Pairs - 1)) return sum_rows<Pairs - 1, Blocks>(rows, piece);
    }
    sum_registers<Pairs, Blocks>(*gemm_, piece);
  }

  template <int Pairs, int Blocks>
  TILEWISE_KERNEL static void sum_registers(const Gemm& gemm, const Piece& piece) {
    Vector sums[Pairs][Blocks];
    TILEWISE_UNROLL for (auto& blocks : sums) {
      TILEWISE_UNROLL for (Vector& block : blocks) block = hn::Zero(floats);
    }
    const int64_t pitch = gemm.staged->plane_words / chunk_quads;
    const uint32_t* chunk_of_b = piece.b;
    for (ChunkCursor<quad_words> chunk(gemm, piece.row); !chunk.is_done(); chunk.advance()) {
      const uint32_t* a = chunk.line();
      const uint32_t* b = chunk_of_b;
      for (int64_t left = chunk.depth(); left > 0; left -= quad_values) {
        add_quad(sums, a, b);
        a += pitch;
        b += chunk_side * quad_words;
      }
      chunk_of_b += bfloat_chunk_words;
      if (piece.prefetcher != nullptr) piece.prefetcher->advance();
    }
    TILEWISE_UNROLL for (int p = 0; p < Pairs; ++p) {
      TILEWISE_UNROLL for (int i = 0; i < Blocks; i += 2) {
        swap_corners(sums[p][i], sums[p][i + 1]);
        Whole::store(sums[p][i], piece.sums + 2 * p * chunk_side + 2 * i);
        Whole::store(sums[p][i + 1], piece.sums + (2 * p + 1) * chunk_side + 2 * i);
      }
    }
  }

  template <int Pairs, int Blocks>
  static void add_quad(Vector (&sums)[Pairs][Blocks], const uint32_t* a, const uint32_t* b) {
    hn::Vec<Integers> rows[Pairs];
    TILEWISE_UNROLL for (int p = 0; p < Pairs; ++p) {
      rows[p] = hn::BitCast(integers, hn::LoadU(naturals, a + p * lanes));
    }
    TILEWISE_UNROLL for (int first = 0; first < Blocks; first += group) {
      hn::Vec<Integers> columns[group];
      load_together(b + first * lanes, columns);
      TILEWISE_UNROLL for (int i = 0; i < group; ++i) {
        TILEWISE_UNROLL for (int p = 0; p < Pairs; ++p) {
          add_block_product(sums[p][first + i], rows[p], columns[i]);
        }
      }
    }
  }

  const Gemm* gemm_;
  StoreRows store_;
};

}  // namespace
}  // namespace tilewise::cpu
