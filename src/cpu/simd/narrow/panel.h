// What the products with narrow weights share: the way through a panel, and the store.
#pragma once

#include "core/float_mode.h"
#include "cpu/simd/integer/bytes.h"
#include "cpu/simd/narrow/kernels.h"

namespace tilewise::cpu {
namespace {

constexpr int64_t narrow_width = narrow_panel_vectors * lanes;
constexpr int64_t vector_bytes = 4 * lanes;
constexpr int64_t word_row_bytes = 4 * narrow_width;
constexpr bool has_many_registers = HWY_ARCH_ARM || lanes == 16;

/// How far ahead one stream of weights is prefetched, in bytes.
constexpr int64_t stream_distance = 6144;

HWY_INLINE Words words_at(const std::byte* row, int vector) {
  return load_words(reinterpret_cast<const int32_t*>(row + vector * vector_bytes));
}

HWY_INLINE Vector scales_at(const std::byte* block, int vector) {
  return hn::BitCast(floats, words_at(block, vector));
}

HWY_INLINE Words byte_zero_points_at(const std::byte* block, int vector) {
  return load_bytes(block + word_row_bytes + vector * lanes, Whole{});
}

/// Calls `visit(index, block, groups)` for each block of a panel.
template <typename Visit>
HWY_INLINE void for_each_block(const NarrowLayout& layout, const std::byte* panel,
                               const Visit& visit) {
  int64_t index = 0;
  for (int64_t group = 0; group < layout.groups; group += layout.block_groups, ++index) {
    visit(index, panel + index * layout.block_bytes,
          smaller(layout.block_groups, layout.groups - group));
  }
}

/// Adds the bias and the residual to totals that are `narrow_width` apart, and stores those that
/// exist.
TILEWISE_KERNEL void store_totals(const NarrowProduct& job, int64_t first_row, int64_t rows,
                                  int64_t column, const float* totals) {
  const int64_t columns = smaller(narrow_width, job.columns - column);
  const float* bias = job.bias;
  const float* residual = job.residual;
  float* c = job.c;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t start = (first_row + row) * job.c_stride + column;
    for_each_vector(columns, [&](int64_t i, auto access) {
      Vector sum = Whole::load(totals + row * narrow_width + i);
      if (bias != nullptr) sum += access.load(bias + column + i);
      if (residual != nullptr) sum += access.load(residual + start + i);
      access.store(sum, c + start + i);
    });
  }
}

}  // namespace
}  // namespace tilewise::cpu
