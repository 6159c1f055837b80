// From a tile of sums to the outputs. The bias, the addend and the activation are all applied in
// float32, so an output of 16-bit floats is rounded once.
#pragma once

#include "core/prefetch.h"
#include "cpu/simd/activation.h"
#include "cpu/simd/half/line.h"

namespace tilewise::cpu {
namespace {

/// Some rows of the product, and up to chunk_side columns.
struct OutputTile {
  float* sums;  ///< [rows][chunk_side]
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;

  /// Takes away its first rows, or as many as it has.
  OutputTile take(int64_t count) {
    const OutputTile first{sums, row, smaller(count, rows), column, columns};
    sums += first.rows * chunk_side;
    row += first.rows;
    rows -= first.rows;
    return first;
  }
};

HWY_INLINE void add_line(Line& sum, const Line& addend) {
  TILEWISE_UNROLL for (int v = 0; v < line_vectors; ++v) sum.vectors[v] += addend.vectors[v];
}

template <typename Output, typename Addend>
TILEWISE_KERNEL void store_rows(const Gemm& gemm, const OutputTile& arguments) {
  const OutputTile tile = arguments;  // a copy, which no store can alias
  const LineAccess access(tile.columns);
  const Line bias = gemm.bias != nullptr ? access.load(gemm.bias + tile.column) : zero_line();
  const Vector low = splat(gemm.activation.low);
  const Vector high = splat(gemm.activation.high);
  const int64_t offset = gemm.c_offset + tile.column;
  float* const* c = gemm.c + tile.row;
  const float* const* addend = gemm.addend != nullptr ? gemm.addend + tile.row : nullptr;
  const auto sums_of = [&](int64_t row) { return tile.sums + row * chunk_side; };
  const auto output_of = [&](int64_t row) { return reinterpret_cast<Output*>(c[row]) + offset; };
  const auto clamped = [&](int64_t row) {
    Line line = access.load(sums_of(row));
    add_line(line, bias);
    if (addend != nullptr)
      add_line(line, access.load(reinterpret_cast<const Addend*>(addend[row]) + offset));
    TILEWISE_UNROLL for (Vector& each : line.vectors) each = clamp(each, low, high);
    return line;
  };
  if (!has_function(gemm.activation)) {
    for (int64_t row = 0; row < tile.rows; ++row) access.store(clamped(row), output_of(row));
    return;
  }
  const LineAccess whole(chunk_side);
  for (int64_t row = 0; row < tile.rows; ++row) whole.store(clamped(row), sums_of(row));
  apply_function(gemm.activation, tile.sums, tile.rows * chunk_side);
  for (int64_t row = 0; row < tile.rows; ++row)
    access.store(whole.load(sums_of(row)), output_of(row));
}

using StoreRows = void (*)(const Gemm&, const OutputTile&);

/// For tensors of floats or of `Narrow`.
template <typename Narrow>
HWY_INLINE StoreRows store_rows_for(const GemmTypes& types) {
  const bool has_wide_addend = types.addend == DType::f32;
  if (types.c == DType::f32)
    return has_wide_addend ? store_rows<float, float> : store_rows<float, Narrow>;
  return has_wide_addend ? store_rows<Narrow, float> : store_rows<Narrow, Narrow>;
}

/// Has the outputs and the addends of a tile on their way.
HWY_INLINE void prefetch_outputs(const Gemm& gemm, const OutputTile& tile) {
  if (!gemm.staged->prefetches_outputs) return;
  const auto prefetch = [&](const float* const* rows, DType type) {
    const int64_t offset = (gemm.c_offset + tile.column) * (type == DType::f32 ? 4 : 2);
    for (int64_t row = tile.row; row < tile.row + tile.rows; ++row) {
      const char* start = reinterpret_cast<const char*>(rows[row]) + offset;
      prefetch_line(start);
      if (type == DType::f32) prefetch_line(start + 4 * line_floats);
    }
  };
  prefetch(gemm.c, gemm.types.c);
  if (gemm.addend != nullptr) prefetch(gemm.addend, gemm.types.addend);
}

}  // namespace
}  // namespace tilewise::cpu
