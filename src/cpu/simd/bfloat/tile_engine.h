// Tiles of a bfloat16 product, summed by whichever TileUnit has been declared. Registers 0 to 3
// hold sums, 4 and 5 hold a, and 6 and 7 hold b. The vector units are idle meanwhile, so a few rows
// of the tile before are stored after each chunk.
#pragma once

#include "cpu/simd/bfloat/gemm.h"

namespace tilewise::cpu {
namespace {

class TileEngine {
 public:
  static constexpr int64_t tile_rows = chunk_side;
  static constexpr double speed = 16;

  static int64_t height_for(int64_t /*rows*/) { return tile_rows; }

  explicit TileEngine(const Gemm& gemm)
      : gemm_(&gemm),
        store_(store_rows_for<BFloat16>(gemm.types)),
        rows_per_chunk_(4 * parts_in(tile_rows / 4, gemm.b_rows / chunk_side + 1)) {}

  void sum(OutputTile tile, const uint32_t* panel, Prefetcher& prefetcher) {
    tile.sums = sums_;
    const auto sum_rows = [&]<bool Tall>() {
      tile.columns > line_words ? sum_registers<Tall, true>(tile, panel, prefetcher)
                                : sum_registers<Tall, false>(tile, panel, prefetcher);
    };
    tile.rows > line_words ? sum_rows.operator()<true>() : sum_rows.operator()<false>();
    pending_ = tile;
  }

  void finish() { store_pending(tile_rows); }

 private:
  void store_pending(int64_t rows) {
    if (pending_.rows > 0) store_(*gemm_, pending_.take(rows));
  }

  /// Two registers of a against two of b, or only the first of either.
  template <bool Tall, bool Wide>
  void sum_registers(const OutputTile& tile, const uint32_t* b, Prefetcher& prefetcher) {
    unit_.zero<0>();
    if constexpr (Wide) unit_.zero<1>();
    if constexpr (Tall) unit_.zero<2>();
    if constexpr (Tall && Wide) unit_.zero<3>();
    OutputTile unfetched = tile;
    for (ChunkCursor<> chunk(*gemm_, tile.row); !chunk.is_done(); chunk.advance()) {
      const uint32_t* a = chunk.line();
      unit_.load<4>(a);
      unit_.load<6>(b);
      unit_.multiply_bfloats<0, 4, 6>();
      if constexpr (Wide) unit_.load<7>(b + tile_words);
      if constexpr (Wide) unit_.multiply_bfloats<1, 4, 7>();
      if constexpr (Tall) unit_.load<5>(a + tile_words);
      if constexpr (Tall) unit_.multiply_bfloats<2, 5, 6>();
      if constexpr (Tall && Wide) unit_.multiply_bfloats<3, 5, 7>();
      b += bfloat_chunk_words;
      prefetcher.advance();
      store_pending(rows_per_chunk_);
      if (unfetched.rows > 0) prefetch_outputs(*gemm_, unfetched.take(rows_per_chunk_));
    }
    store_pending(tile_rows);
    float* lower = sums_ + line_words * chunk_side;
    unit_.store<0>(sums_, chunk_side);
    if constexpr (Wide) unit_.store<1>(sums_ + line_words, chunk_side);
    if constexpr (Tall) unit_.store<2>(lower, chunk_side);
    if constexpr (Tall && Wide) unit_.store<3>(lower + line_words, chunk_side);
    prefetch_outputs(*gemm_, unfetched);
  }

  alignas(64) float sums_[tile_rows * chunk_side];
  TileUnit unit_;
  const Gemm* gemm_;
  StoreRows store_;
  int64_t rows_per_chunk_;
  OutputTile pending_{};  // the rows of sums_ that are yet to be stored
};

}  // namespace
}  // namespace tilewise::cpu
