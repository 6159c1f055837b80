// Products of signed bytes with codes of 4 or 8 bits. Within a block the sums are exact:
//
//   Σ (a - za)(w - zw)  =  Σ a w  -  zw Σ (a - za)  -  za Σ w
#pragma once

#include "core/prefetch.h"
#include "cpu/simd/narrow/panel.h"

#ifdef __ARM_FEATURE_MATMUL_INT8
#include "cpu/simd/mmla.h"
#endif

namespace tilewise::cpu {
namespace {

#if defined(__AVX512VNNI__) || defined(__ARM_FEATURE_DOTPROD)
constexpr bool has_dot_product = true;
#else
constexpr bool has_dot_product = false;
#endif
#ifdef __ARM_FEATURE_MATMUL_INT8
constexpr bool has_matrix_product = true;
#else
constexpr bool has_matrix_product = false;
#endif
constexpr int byte_tile_rows = has_matrix_product ? 8 : has_dot_product && HWY_ARCH_X86 ? 6 : 4;

/// Arm multiplies signed bytes by signed bytes, so codes of 8 bits are moved down by this.
template <WeightFormat Format>
constexpr int32_t code_shift = HWY_ARCH_ARM&& Format == WeightFormat::u8 ? 128 : 0;

/// Adds the four products of the bytes of each word of `a` with those of `codes`.
template <WeightFormat Format>
HWY_INLINE void add_dot(Words& sum, Words a, Words codes) {
#if defined(__AVX512VNNI__)
  asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(codes.raw), "v"(a.raw));
#elif defined(__ARM_FEATURE_DOTPROD)
  asm volatile("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(codes.raw), "w"(a.raw));
#elif HWY_ARCH_ARM
  const int8x16_t x = vreinterpretq_s8_s32(a.raw);
  const int8x16_t y = vreinterpretq_s8_s32(codes.raw);
  sum += Words(vpaddq_s32(vpaddlq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y))),
                          vpaddlq_s16(vmull_high_s8(x, y))));
#else
#if HWY_TARGET <= HWY_AVX3
  const auto pairs_of_bytes = [](Words u, Words s) { return _mm512_maddubs_epi16(u.raw, s.raw); };
  const auto pairs = [](Shorts x, Shorts y) { return Words{_mm512_madd_epi16(x.raw, y.raw)}; };
#elif HWY_TARGET == HWY_AVX2
  const auto pairs_of_bytes = [](Words u, Words s) { return _mm256_maddubs_epi16(u.raw, s.raw); };
  const auto pairs = [](Shorts x, Shorts y) { return Words{_mm256_madd_epi16(x.raw, y.raw)}; };
#else
  const auto pairs_of_bytes = [](Words u, Words s) { return _mm_maddubs_epi16(u.raw, s.raw); };
  const auto pairs = [](Shorts x, Shorts y) { return Words{_mm_madd_epi16(x.raw, y.raw)}; };
#endif
  if constexpr (Format == WeightFormat::u4) {
    sum += pairs(Shorts{pairs_of_bytes(codes, a)}, hn::Set(shorts, 1));
  } else {
    // A 16-bit sum of two products of whole bytes would saturate, so the bytes are widened.
    constexpr hn::RebindToUnsigned<decltype(shorts)> naturals;
    const Shorts x = hn::BitCast(shorts, a);
    const Shorts even = hn::BitCast(shorts, codes) & hn::Set(shorts, 255);
    const Shorts odd = hn::BitCast(shorts, hn::ShiftRight<8>(hn::BitCast(naturals, codes)));
    sum += pairs(hn::ShiftRight<8>(hn::ShiftLeft<8>(x)), even) + pairs(hn::ShiftRight<8>(x), odd);
  }
  asm volatile("" : "+v"(sum.raw));  // or GCC would delay the sums of a tile, and spill the terms
#endif
}

/// One vector of the first or second row of words of a group.
template <WeightFormat Format, int Half>
HWY_INLINE Words codes_at(const std::byte* group, int vector) {
  if constexpr (Format == WeightFormat::u4) {
    return hn::ShiftRight<4 * Half>(words_at(group, vector)) & hn::Set(integers, 0x0F0F0F0F);
  } else {
    const Words codes = words_at(group + Half * word_row_bytes, vector);
    if constexpr (code_shift<Format> == 0) return codes;
    return codes ^ hn::Set(integers, static_cast<int32_t>(0x80808080));
  }
}

/// Rows of a against one panel.
struct ByteTileJob {
  const NarrowLayout* layout;
  const std::byte* panel;
  const QuantizedRows* a;
  int64_t first_row;
  const std::byte* prefetch;
  int64_t prefetch_step;  ///< for each group
  float* totals;
};

template <WeightFormat Format, int Rows, int Vectors>
struct ByteSums {
  /// With the terms of the zero points.
  void start(const ByteTileJob& job, const std::byte* block, int first,
             const BlockFactor* factors) {
    const NarrowLayout& layout = *job.layout;
    const int64_t blocks = job.a->blocks;
    constexpr int32_t shift = code_shift<Format>;
    const int32_t zero = static_cast<int32_t>(layout.uniform_zero_point);
    TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      const int32_t sum = factors[r * blocks].sum;
      if (layout.zero_points == ZeroPoints::uniform) {
        const Words term = hn::Set(integers, (shift - zero) * sum);
        TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = term;
      } else {
        TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
          sums[r][v] = (hn::Set(integers, shift) - byte_zero_points_at(block, first + v)) *
                       hn::Set(integers, sum);
        }
      }
    }
    if (Format == WeightFormat::u4 || job.a->zero_point == 0) return;
    const Words shifts = hn::Set(integers, shift * static_cast<int32_t>(job.a->depth));
    TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
      const Words term = (shifts - words_at(block + layout.sums_offset, first + v)) *
                         hn::Set(integers, job.a->zero_point);
      TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) sums[r][v] += term;
    }
  }

#ifdef __ARM_FEATURE_MATMUL_INT8
  /// Turns the vectors of each pair of rows into SMMLA's blocks of 2 × 2 sums, or back.
  void regroup() {
    TILEWISE_UNROLL for (int r = 0; r + 1 < Rows; r += 2) {
      TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) swap_corners(sums[r][v], sums[r + 1][v]);
    }
  }

  void add_group(const std::byte* group, int first, const int8_t* const (&a)[Rows], int64_t k) {
    if constexpr (Rows == 1) {
      add<0>(group, first, a, k);
      add<1>(group, first, a, k);
    } else {
      Words pairs[(Rows + 1) / 2];  // the eight bytes of one row, and then those of the next
      TILEWISE_UNROLL for (int r = 0; r < Rows; r += 2) {
        const int8x8_t next = r + 1 < Rows ? vld1_s8(a[r + 1] + k) : vdup_n_s8(0);
        pairs[r / 2] = Words(vreinterpretq_s32_s8(vcombine_s8(vld1_s8(a[r] + k), next)));
      }
      TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
        const Words upper = codes_at<Format, 0>(group, first + v);
        const Words lower = codes_at<Format, 1>(group, first + v);
        const Words left(vzip1q_s32(upper.raw, lower.raw));
        const Words right(vzip2q_s32(upper.raw, lower.raw));
        TILEWISE_UNROLL for (int r = 0; r + 1 < Rows; r += 2) {
          add_block_product(sums[r][v], pairs[r / 2], left);
          add_block_product(sums[r + 1][v], pairs[r / 2], right);
        }
        if constexpr (Rows % 2 == 1) {
          add_dot<Format>(sums[Rows - 1][v], hn::Broadcast<0>(pairs[Rows / 2]), upper);
          add_dot<Format>(sums[Rows - 1][v], hn::Broadcast<1>(pairs[Rows / 2]), lower);
        }
      }
    }
  }
#else
  void regroup() {}

  void add_group(const std::byte* group, int first, const int8_t* const (&a)[Rows], int64_t k) {
    add<0>(group, first, a, k);
    add<1>(group, first, a, k);
  }
#endif

  template <int Half>
  void add(const std::byte* group, int first, const int8_t* const (&a)[Rows], int64_t k) {
    optimization_barrier(group);  // so that the codes are loaded again, and not held
    Words codes[Vectors];
    TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
      codes[v] = codes_at<Format, Half>(group, first + v);
    }
    TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      int32_t word;
      __builtin_memcpy(&word, a[r] + k + 4 * Half, sizeof word);
      const Words four = hn::Set(integers, word);
      TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) add_dot<Format>(sums[r][v], four, codes[v]);
    }
  }

  void add_to(float* totals, const std::byte* block, int first, const BlockFactor* factors,
              int64_t blocks) const {
    TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
      const Vector row_scale = splat(factors[r * blocks].scale);
      TILEWISE_UNROLL for (int v = 0; v < Vectors; ++v) {
        float* total = totals + r * narrow_width + (first + v) * lanes;
        Whole::store(hn::MulAdd(hn::ConvertTo(floats, sums[r][v]),
                                row_scale * scales_at(block, first + v), Whole::load(total)),
                     total);
      }
    }
  }

  Words sums[Rows][Vectors];
};

template <WeightFormat Format, int Rows = byte_tile_rows>
TILEWISE_KERNEL void multiply_byte_rows(const ByteTileJob& arguments, int64_t rows) {
  if constexpr (Rows > 1) {
    if (rows < Rows) return multiply_byte_rows<Format, Rows - 1>(arguments, rows);
  }
  constexpr bool has_room = has_many_registers && !(has_matrix_product && Rows > 4);
  constexpr int vectors = Rows == 1 || has_room ? narrow_panel_vectors : 2;
  constexpr int64_t group_bytes = word_row_bytes * (Format == WeightFormat::u4 ? 1 : 2);
  constexpr int prefetches = Rows <= 2 ? group_bytes / 64 + 1 : 2;
  // Copies, which no store can alias.
  const NarrowLayout layout = *arguments.layout;
  const QuantizedRows input = *arguments.a;
  ByteTileJob job = arguments;
  job.layout = &layout;
  job.a = &input;

  const int8_t* a[Rows];
  TILEWISE_UNROLL for (int r = 0; r < Rows; ++r) {
    a[r] = input.bytes + (job.first_row + r) * input.stride;
    optimization_barrier(a[r]);
  }
  TILEWISE_UNROLL for (int i = 0; i < Rows * narrow_panel_vectors; ++i) {
    Whole::store(hn::Zero(floats), job.totals + i * lanes);
  }
  const int64_t prefetch_step = job.prefetch_step / prefetches;
  for (int first = 0; first < narrow_panel_vectors; first += vectors) {
    const std::byte* prefetch = job.prefetch;
    int64_t k = 0;
    for_each_block(layout, job.panel, [&](int64_t index, const std::byte* block, int64_t groups) {
      const BlockFactor* factors = input.factors + job.first_row * input.blocks + index;
      ByteSums<Format, Rows, vectors> tile;
      tile.start(job, block, first, factors);
      tile.regroup();
      const std::byte* group = block + layout.codes_offset;
      for (const int64_t stop = k + groups * group_rows; k != stop; k += group_rows) {
        TILEWISE_UNROLL for (int i = 0; i < prefetches; ++i) {
          prefetch_line(prefetch);
          prefetch += prefetch_step;
        }
        tile.add_group(group, first, a, k);
        group += group_bytes;
      }
      tile.regroup();
      tile.add_to(job.totals, block, first, factors, input.blocks);
    });
  }
}

[[maybe_unused]] void multiply_bytes(const NarrowProduct& product, const QuantizedRows& a) {
  const NarrowLayout& layout = *product.layout;
  alignas(64) float totals[byte_tile_rows * narrow_width];
  const int64_t tiles = (product.rows + byte_tile_rows - 1) / byte_tile_rows;
  // One tile prefetches a little ahead. Several fetch the next panel between them.
  ByteTileJob job{&layout, product.b, &a, 0, nullptr, layout.panel_bytes / layout.groups / tiles,
                  totals};
  for (int64_t column = 0; column < product.columns; column += narrow_width) {
    job.prefetch = job.panel + (tiles == 1 ? stream_distance : layout.panel_bytes);
    for (int64_t tile = 0; tile < tiles; ++tile) {
      job.first_row = tile * product.rows / tiles;
      const int64_t rows = (tile + 1) * product.rows / tiles - job.first_row;
      layout.format == WeightFormat::u4 ? multiply_byte_rows<WeightFormat::u4>(job, rows)
                                        : multiply_byte_rows<WeightFormat::u8>(job, rows);
      store_totals(product, job.first_row, rows, column, totals);
      job.prefetch += job.prefetch_step * layout.groups;
    }
    job.panel += layout.panel_bytes;
  }
}

}  // namespace
}  // namespace tilewise::cpu
