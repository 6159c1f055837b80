// The SME2 product of signed bytes, outside streaming mode. A tile of rows is transposed into the
// spare scratch, and its sums go through a buffer to the store that all integer products share.
#pragma once

#include "cpu/simd/integer/words.h"
#include "cpu/simd/sme/streaming.h"

namespace tilewise::cpu {
namespace {

constexpr int64_t outer_tile_rows = 32;
/// The columns that are summed in one stay in streaming mode.
constexpr int64_t batch_columns = 4 * sme_panel_width;

/// `sums` is [rows][batch_columns].
TILEWISE_KERNEL void store_batch_of_sums(const IntegerGemm& gemm, const SmeProduct& batch,
                                         int64_t first_row, int64_t first_column, int32_t* sums) {
  for (int64_t row = 0; gemm.row_offsets != nullptr && row < batch.rows; ++row) {
    const Words offset = hn::Set(integers, gemm.row_offsets[first_row + row]);
    for (int64_t i = row * batch_columns; i < row * batch_columns + batch.columns; i += lanes)
      hn::Store(load_words(sums + i) + offset, integers, sums + i);
  }
  std::byte* const* c = gemm.c + first_row;
  for (int64_t column = 0; column < batch.columns; column += quad * lanes) {
    const int64_t columns = smaller(quad * lanes, batch.columns - column);
    const int64_t offset =
        (gemm.first_column + first_column + column) * element_size(gemm.format.store);
    with_vectors_for(columns, [&]<int Vectors>(Count<Vectors>) {
      store_sums<Vectors>(
          gemm.format, first_column + column, columns, batch.rows,
          [=](int64_t row, int v) {
            return load_words(sums + row * batch_columns + column + v * lanes);
          },
          [=](int64_t row) { return c[row] + offset; });
    });
  }
}

void multiply_outer_bytes(const IntegerGemm& gemm) {
  alignas(64) int32_t sums[outer_tile_rows * batch_columns];
  void* sum_rows[outer_tile_rows];
  for (int64_t r = 0; r < outer_tile_rows; ++r) sum_rows[r] = sums + r * batch_columns;
  auto* transposed = reinterpret_cast<uint32_t*>(gemm.spare);
  SmeProduct batch{.words = gemm.words,
                   .a = transposed,
                   .a_pitch = outer_tile_rows,
                   .b_tap_words = gemm.words,
                   .c = sum_rows};
  for (int64_t row = 0; row < gemm.rows; row += outer_tile_rows) {
    batch.rows = smaller(outer_tile_rows, gemm.rows - row);
    const void* rows[outer_tile_rows];
    for (int64_t r = 0; r < batch.rows; ++r) rows[r] = gemm.a + (row + r) * gemm.a_stride;
    sme_kernels.transpose({.rows = rows,
                           .count = batch.rows,
                           .row_bytes = 4 * gemm.words,
                           .target = transposed,
                           .pitch = outer_tile_rows});
    for (int64_t column = 0; column < gemm.columns; column += batch_columns) {
      batch.columns = smaller(batch_columns, gemm.columns - column);
      batch.b = reinterpret_cast<const uint32_t*>(gemm.b + column * gemm.words);
      batch.b_columns = (batch.columns + lanes - 1) / lanes * lanes;
      sme_kernels.multiply_bytes(batch);
      store_batch_of_sums(gemm, batch, row, column, sums);
    }
  }
}

}  // namespace
}  // namespace tilewise::cpu
