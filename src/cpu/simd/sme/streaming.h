// The parts of the SME2 products that run in streaming mode. They work at any vector length, and
// give the same bits at each. This is all that needs a compiler with SME2, so it includes nothing
// of the project.
//
// An operand is made of 32-bit words, each of which has one float32, two float16 or four int8 along
// the depth. An outer product takes one word of each of some rows, and of some columns.
#pragma once

#include <cstdint>

namespace tilewise::cpu {

/// The columns of a panel of b. They fill two tiles of ZA at 512 bits.
inline constexpr int64_t sme_panel_width = 32;
/// SmeTransposition writes a multiple of so many words of each row.
inline constexpr int64_t sme_word_step = 4;

/// Word w of row r goes to target[w * pitch + r]. The last word is filled with zeros.
struct SmeTransposition {
  const void* const* rows = nullptr;
  int64_t count = 0;
  int64_t row_bytes = 0;
  bool rounds_to_f16 = false;  ///< the rows are float32, and the words are to have float16
  uint32_t* target = nullptr;
  int64_t pitch = 0;
};

/// c = clamp(a b + bias + addend). With bytes, it is just a b in int32.
struct SmeProduct {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t words = 0;  ///< of each tap
  int64_t taps = 1;
  // As TapShifts.
  int64_t tap_columns = 1;
  int64_t tap_row_step = 0;
  int64_t tap_column_step = 0;

  /// As SmeTransposition leaves it.
  const uint32_t* a = nullptr;
  int64_t a_pitch = 0;
  /// Panels of [tap][b_tap_words][column], of which the last ends at `b_columns`.
  const uint32_t* b = nullptr;
  int64_t b_tap_words = 0;
  int64_t b_columns = 0;

  // As in Gemm.
  void* const* c = nullptr;
  int64_t c_offset = 0;
  const void* const* addend = nullptr;
  const float* bias = nullptr;
  float low = -__builtin_inff();
  float high = __builtin_inff();
  bool is_c_f16 = false;
  bool is_addend_f16 = false;
};

/// Ordinary functions: each enters streaming mode, and leaves it and ZA off.
struct SmeKernels {
  void (*transpose)(const SmeTransposition&);
  void (*multiply_floats)(const SmeProduct&);
  void (*multiply_halves)(const SmeProduct&);
  void (*multiply_bytes)(const SmeProduct&);
};

extern const SmeKernels sme_kernels;

}  // namespace tilewise::cpu
