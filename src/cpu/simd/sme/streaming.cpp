// ZA is used as four tiles of 32-bit elements. Seen as one tile of bytes, its slice 4 r + t is row
// r of tile t, so one instruction moves a row of several tiles.
#include "cpu/simd/sme/streaming.h"

#include <arm_sme.h>

#define TILEWISE_STREAMING __arm_streaming __arm_inout("za")

namespace tilewise::cpu {
namespace {

[[gnu::always_inline]] inline int64_t smaller(int64_t a, int64_t b) __arm_streaming_compatible {
  return a < b ? a : b;
}

/// The words in a vector, and the rows and columns of a tile.
[[gnu::always_inline]] inline int64_t tile_side() __arm_streaming {
  return static_cast<int64_t>(svcntw());
}

/// Four vectors of the words of a row, from `word` on. Those past its end are zeros.
template <bool Rounds>
[[gnu::always_inline]] inline svuint8x4_t load_words(const void* row, int64_t word,
                                                     int64_t row_bytes) __arm_streaming {
  if constexpr (Rounds) {
    const auto* floats = static_cast<const float*>(row);
    const int64_t middle = 2 * word + 4 * tile_side();
    const svfloat32x4_t first =
        svld1_x4(svwhilelt_c32(2 * word, row_bytes / 4, 4), floats + 2 * word);
    const svfloat32x4_t second = svld1_x4(svwhilelt_c32(middle, row_bytes / 4, 4), floats + middle);
    return svcreate4(svreinterpret_u8(svcvt_f16(svcreate2(svget4(first, 0), svget4(first, 1)))),
                     svreinterpret_u8(svcvt_f16(svcreate2(svget4(first, 2), svget4(first, 3)))),
                     svreinterpret_u8(svcvt_f16(svcreate2(svget4(second, 0), svget4(second, 1)))),
                     svreinterpret_u8(svcvt_f16(svcreate2(svget4(second, 2), svget4(second, 3)))));
  } else {
    return svld1_x4(svwhilelt_c8(4 * word, row_bytes, 4),
                    static_cast<const uint8_t*>(row) + 4 * word);
  }
}

/// Stores the columns of the tiles from `Tile` on, as far as they hold any of the next `words`.
template <int Tile = 0>
[[gnu::always_inline]] inline void store_columns(svbool_t rows, int64_t words, uint32_t* target,
                                                 int64_t pitch) TILEWISE_STREAMING {
  const int64_t count = smaller(tile_side(), words);
  for (uint32_t column = 0; column < count; column += sme_word_step) {
    const svuint32x4_t columns = svread_ver_za32_u32_vg4(Tile, column);
    svst1(rows, target, svget4(columns, 0));
    svst1(rows, target + pitch, svget4(columns, 1));
    svst1(rows, target + 2 * pitch, svget4(columns, 2));
    svst1(rows, target + 3 * pitch, svget4(columns, 3));
    target += sme_word_step * pitch;
  }
  if constexpr (Tile < 3) {
    if (words > count) store_columns<Tile + 1>(rows, words - count, target, pitch);
  }
}

template <bool Rounds>
void transpose_rows(const SmeTransposition& job) TILEWISE_STREAMING {
  const int64_t row_bytes = job.row_bytes;
  const int64_t words = Rounds ? (row_bytes + 7) / 8 : (row_bytes + 3) / 4;
  for (int64_t first = 0; first < job.count; first += tile_side()) {
    const void* const* rows = job.rows + first;
    const int64_t count = smaller(tile_side(), job.count - first);
    for (int64_t word = 0; word < words; word += 4 * tile_side()) {
#pragma GCC unroll 4
      for (int64_t r = 0; r < count; ++r)
        svwrite_hor_za8_vg4(0, 4 * r, load_words<Rounds>(rows[r], word, row_bytes));
      store_columns(svwhilelt_b32(first, job.count), words - word,
                    job.target + word * job.pitch + first, job.pitch);
    }
  }
}

template <typename Element, int Tile>
[[gnu::always_inline]] inline void add_outer_product(svuint32_t a,
                                                     svuint32_t b) TILEWISE_STREAMING {
  const svbool_t all = svptrue_b8();
  if constexpr (sizeof(Element) == 4) {
    svmopa_za32_m(Tile, all, all, svreinterpret_f32(a), svreinterpret_f32(b));
  } else if constexpr (sizeof(Element) == 2) {
    svmopa_za32_m(Tile, all, all, svreinterpret_f16(a), svreinterpret_f16(b));
  } else {
    svmopa_za32_m(Tile, all, all, svreinterpret_s8(a), svreinterpret_s8(b));
  }
}

/// The outputs that ZA holds: tiles 0 and 1 lie side by side, above 2 and 3.
struct Patch {
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
  const uint32_t* b;  ///< at its first column
  int64_t b_width;
};

/// Two tiles each way, or only the first.
template <typename Element, bool Tall, bool Wide>
[[gnu::always_inline]] inline void sum_patch(const SmeProduct& job,
                                             const Patch& patch) TILEWISE_STREAMING {
  const svcount_t rows = svwhilelt_c32(int64_t{0}, patch.rows, 2);
  const svcount_t columns = svwhilelt_c32(int64_t{0}, patch.columns, 2);
  const int64_t a_pitch = job.a_pitch;
  const int64_t b_width = patch.b_width;
  svzero_za();
  const uint32_t* kernel_row = job.a + patch.row;
  for (int64_t tap = 0, x = 0; tap < job.taps; ++tap) {
    const uint32_t* a = kernel_row + x * job.tap_column_step;
    const uint32_t* b = patch.b + tap * job.b_tap_words * b_width;
#pragma GCC unroll 4
    for (int64_t left = job.words; left > 0; --left, a += a_pitch, b += b_width) {
      const svuint32x2_t from_a = svld1_x2(rows, a);
      const svuint32x2_t from_b = svld1_x2(columns, b);
      add_outer_product<Element, 0>(svget2(from_a, 0), svget2(from_b, 0));
      if constexpr (Wide) add_outer_product<Element, 1>(svget2(from_a, 0), svget2(from_b, 1));
      if constexpr (Tall) add_outer_product<Element, 2>(svget2(from_a, 1), svget2(from_b, 0));
      if constexpr (Tall && Wide)
        add_outer_product<Element, 3>(svget2(from_a, 1), svget2(from_b, 1));
    }
    if (++x == job.tap_columns) {
      x = 0;
      kernel_row += job.tap_row_step;
    }
  }
}

[[gnu::always_inline]] inline svfloat32x2_t load_widened(const float16_t* source,
                                                         int64_t count) __arm_streaming {
  const svbool_t all = svptrue_b8();
  const svfloat16_t halves = svld1(svwhilelt_b16(int64_t{0}, count), source);
  return svcreate2(svcvt_f32_x(all, svzip1(halves, halves)),
                   svcvt_f32_x(all, svzip2(halves, halves)));
}

/// Stores `count` rows from `row` on, which lie in ZA from that slice of bytes on.
template <typename Element>
[[gnu::always_inline]] inline void store_rows(const SmeProduct& job, const Patch& patch,
                                              int64_t row, int64_t count,
                                              uint32_t slice) TILEWISE_STREAMING {
  const svcount_t columns = svwhilelt_c32(int64_t{0}, patch.columns, 2);
  const int64_t offset = job.c_offset + patch.column;
  void* const* c = job.c + row;
  if constexpr (sizeof(Element) == 1) {
    for (int64_t r = 0; r < count; ++r, slice += 4) {
      svst1(columns, static_cast<int32_t*>(c[r]) + offset,
            svreinterpret_s32(svread_hor_za8_u8_vg2(0, slice)));
    }
  } else {
    const bool is_c_f16 = sizeof(Element) == 2 && job.is_c_f16;
    const bool is_addend_f16 = sizeof(Element) == 2 && job.is_addend_f16;
    const void* const* addend = job.addend != nullptr ? job.addend + row : nullptr;
    const svfloat32x2_t bias = job.bias != nullptr ? svld1_x2(columns, job.bias + patch.column)
                                                   : svcreate2(svdup_f32(0), svdup_f32(0));
    const svbool_t all = svptrue_b8();
    const svfloat32_t low = svdup_f32(job.low);
    const svfloat32_t high = svdup_f32(job.high);
#pragma GCC unroll 4
    for (int64_t r = 0; r < count; ++r, slice += 4) {
      const svfloat32x2_t products = svreinterpret_f32(svread_hor_za8_u8_vg2(0, slice));
      svfloat32_t left = svadd_x(all, svget2(products, 0), svget2(bias, 0));
      svfloat32_t right = svadd_x(all, svget2(products, 1), svget2(bias, 1));
      if (addend != nullptr) {
        const svfloat32x2_t terms =
            is_addend_f16
                ? load_widened(static_cast<const float16_t*>(addend[r]) + offset, patch.columns)
                : svld1_x2(columns, static_cast<const float*>(addend[r]) + offset);
        left = svadd_x(all, left, svget2(terms, 0));
        right = svadd_x(all, right, svget2(terms, 1));
      }
      // Unlike svclamp(), these propagate NaN.
      const svfloat32x2_t sums = svmin(svmax(svcreate2(left, right), low), high);
      if (is_c_f16) {
        svst1(svwhilelt_b16(int64_t{0}, patch.columns), static_cast<float16_t*>(c[r]) + offset,
              svcvt_f16(sums));
      } else {
        svst1(columns, static_cast<float*>(c[r]) + offset, sums);
      }
    }
  }
}

template <typename Element>
[[gnu::always_inline]] inline void multiply_patch(const SmeProduct& job,
                                                  const Patch& patch) TILEWISE_STREAMING {
  const int64_t side = tile_side();
  const bool is_wide = patch.columns > side;
  if (patch.rows > side) {
    is_wide ? sum_patch<Element, true, true>(job, patch)
            : sum_patch<Element, true, false>(job, patch);
  } else {
    is_wide ? sum_patch<Element, false, true>(job, patch)
            : sum_patch<Element, false, false>(job, patch);
  }
  store_rows<Element>(job, patch, patch.row, smaller(side, patch.rows), 0);
  if (patch.rows > side) store_rows<Element>(job, patch, patch.row + side, patch.rows - side, 2);
}

template <typename Element>
void multiply_panels(const SmeProduct& job) TILEWISE_STREAMING {
  const int64_t patch_side = 2 * tile_side();
  for (int64_t first = 0; first < job.columns; first += sme_panel_width) {
    const uint32_t* panel = job.b + first * job.taps * job.b_tap_words;
    const int64_t width = smaller(sme_panel_width, job.b_columns - first);
    const int64_t columns = smaller(sme_panel_width, job.columns - first);
    for (int64_t row = 0; row < job.rows; row += patch_side) {
      for (int64_t column = 0; column < columns; column += patch_side) {
        multiply_patch<Element>(job,
                                {row, smaller(patch_side, job.rows - row), first + column,
                                 smaller(patch_side, columns - column), panel + column, width});
      }
    }
  }
}

/// Calls a streaming function from ordinary code. The compiler's own way to do so would need the
/// support routines of its runtime library, and may use SVE, which a CPU with SME need not have.
///
/// If a caller has left ZA dormant, TPIDR2_EL0 leads to a buffer and a count of slices, and the
/// procedure call standard has those saved first. A change of mode raises all the floating-point
/// exception flags, so those are put back.
template <typename Job>
void call_streaming(void (*body)(const Job&) TILEWISE_STREAMING, const Job& job) {
  uint64_t flags = 0;
  asm volatile("mrs %0, fpsr" : "=r"(flags));
  asm volatile(
      "  mrs x9, tpidr2_el0\n"
      "  cbz x9, 3f\n"
      "  ldr x10, [x9]\n"
      "  ldrh w11, [x9, 8]\n"
      "  cbz x10, 2f\n"
      "  mov w12, 0\n"
      "1:cmp w12, w11\n"
      "  b.eq 2f\n"
      "  str za[w12, 0], [x10]\n"
      "  addsvl x10, x10, 1\n"
      "  add w12, w12, 1\n"
      "  b 1b\n"
      "2:msr tpidr2_el0, xzr\n"
      "3:smstart\n"
      "  mov x0, %0\n"
      "  blr %1\n"
      "  smstop"
      :
      : "r"(&job), "r"(body)
      : "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13",
        "x14", "x15", "x16", "x17", "x18", "x30", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7",
        "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15", "v16", "v17", "v18", "v19", "v20",
        "v21", "v22", "v23", "v24", "v25", "v26", "v27", "v28", "v29", "v30", "v31", "cc",
        "memory");
  asm volatile("msr fpsr, %0" : : "r"(flags) : "memory");
}

void transpose(const SmeTransposition& job) {
  job.rounds_to_f16 ? call_streaming(transpose_rows<true>, job)
                    : call_streaming(transpose_rows<false>, job);
}

template <typename Element>
void multiply(const SmeProduct& job) {
  call_streaming(multiply_panels<Element>, job);
}

}  // namespace

constinit const SmeKernels sme_kernels{.transpose = transpose,
                                       .multiply_floats = multiply<float>,
                                       .multiply_halves = multiply<float16_t>,
                                       .multiply_bytes = multiply<int8_t>};

}  // namespace tilewise::cpu
