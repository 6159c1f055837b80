// The SME2 products of float32 and float16, outside streaming mode. Sums are float32 throughout.
// The planes of a are one matrix of [word][input], and a panel of b is [tap][word][column].
#pragma once

#include "cpu/simd/half/store.h"
#include "cpu/simd/sme/streaming.h"

namespace tilewise::cpu {
namespace {

static_assert(sme_panel_width == chunk_side);

template <typename Element>
constexpr int64_t values_in_word = sizeof(uint32_t) / sizeof(Element);

template <typename Element>
void pack_outer_panel(const float* rows, int64_t taps, int64_t depth, float* panel) {
  const LineAccess whole(chunk_side);
  const int64_t padded_depth = parts_in(depth, chunk_side) * chunk_side;
  for (int64_t tap = 0; tap < taps; ++tap) {
    const auto row_at = [&](int64_t k) {
      return k < depth ? whole.load(rows + (tap * depth + k) * chunk_side) : zero_line();
    };
    for (int64_t k = 0; k < padded_depth; k += values_in_word<Element>, panel += chunk_side) {
      if constexpr (values_in_word<Element> == 1) {
        whole.store(row_at(k), panel);
      } else {
        const Line even = row_at(k);
        const Line odd = row_at(k + 1);
        for (int v = 0; v < line_vectors; ++v) {
          const uint16x4x2_t pairs{{vreinterpret_u16_f16(vcvt_f16_f32(even.vectors[v].raw)),
                                    vreinterpret_u16_f16(vcvt_f16_f32(odd.vectors[v].raw))}};
          vst2_u16(reinterpret_cast<uint16_t*>(panel + v * lanes), pairs);
        }
      }
    }
  }
}

template <typename Element>
void stage_transposed(const Gemm& gemm) {
  const bool is_wide = gemm.types.a == DType::f32;
  sme_kernels.transpose({.rows = reinterpret_cast<const void* const*>(gemm.a),
                         .count = gemm.staged->count,
                         .row_bytes = gemm.depth * (is_wide ? 4 : 2),
                         .rounds_to_f16 = is_wide && values_in_word<Element> == 2,
                         .target = gemm.staged->planes,
                         .pitch = gemm.staged->plane_words / line_words});
}

/// The product alone, with no place for its results.
template <typename Element>
SmeProduct bare_product(const Gemm& gemm) {
  const StagedInputs& inputs = *gemm.staged;
  return {.rows = gemm.rows,
          .columns = gemm.columns,
          .words = parts_in(gemm.depth, values_in_word<Element>),
          .taps = gemm.taps,
          .tap_columns = inputs.shifts.columns,
          .tap_row_step = inputs.shifts.row_step,
          .tap_column_step = inputs.shifts.column_step,
          .a = inputs.planes,
          .a_pitch = inputs.plane_words / line_words,
          .b = reinterpret_cast<const uint32_t*>(gemm.b),
          .b_tap_words = parts_in(gemm.depth, chunk_side) * chunk_side / values_in_word<Element>,
          .b_columns = parts_in(gemm.columns, chunk_side) * chunk_side};
}

/// All but the activation's function.
SmeProduct with_results(SmeProduct product, const Gemm& gemm) {
  product.c = reinterpret_cast<void* const*>(gemm.c);
  product.c_offset = gemm.c_offset;
  product.addend = reinterpret_cast<const void* const*>(gemm.addend);
  product.bias = gemm.bias;
  product.low = gemm.activation.low;
  product.high = gemm.activation.high;
  product.is_c_f16 = gemm.types.c == DType::f16;
  product.is_addend_f16 = gemm.types.addend == DType::f16;
  return product;
}

void multiply_outer_floats(const Gemm& gemm) {
  sme_kernels.multiply_floats(with_results(bare_product<float>(gemm), gemm));
  apply_function(gemm);
}

/// A function must be applied before an output is rounded, so such sums go through a buffer.
void multiply_outer_halves(const Gemm& gemm) {
  const SmeProduct whole = bare_product<Half>(gemm);
  if (gemm.types.c == DType::f32 || !has_function(gemm.activation)) {
    sme_kernels.multiply_halves(with_results(whole, gemm));
    return apply_function(gemm);
  }
  constexpr int64_t most_rows = 2 * chunk_side;
  alignas(64) float sums[most_rows * chunk_side];
  void* rows[most_rows];
  for (int64_t r = 0; r < most_rows; ++r) rows[r] = sums + r * chunk_side;
  SmeProduct part = whole;
  part.c = rows;
  for (int64_t column = 0; column < gemm.columns; column += chunk_side) {
    part.columns = smaller(chunk_side, gemm.columns - column);
    part.b = whole.b + column * whole.taps * whole.b_tap_words;
    for (int64_t row = 0; row < gemm.rows; row += most_rows) {
      part.rows = smaller(most_rows, gemm.rows - row);
      part.a = whole.a + row;
      sme_kernels.multiply_halves(part);
      store_rows_for<Half>(gemm.types)(gemm, {sums, row, part.rows, column, part.columns});
    }
  }
}

}  // namespace
}  // namespace tilewise::cpu
