// The description of a GEMM kernel, under the rules of kernels.h. cpu/gemm/kernel_list.h has the
// list of them.
#pragma once

#include "cpu/simd/kernels.h"

namespace tilewise::cpu {

/// The form in which a kernel multiplies a and b. Sums are float32 or int32.
enum class GemmFormat : uint8_t {
  f32,
  f32_dot,    ///< for up to `most_dot_columns`, with b whole, and column after column
  f32_outer,  ///< float32 outer products of a column of a and a row of b
  /// float32 results from a bfloat16 matrix engine. Each operand is the sum of a high and a low
  /// bfloat16, which keeps 16 bits of it, and  a b = a.high b.high + a.high b.low + a.low b.high
  /// to a relative error of about 4.4e-6.
  split,
  bf16,   ///< each operand is rounded to the nearest bfloat16, and denormals are flushed
  f16,    ///< each operand is rounded to the nearest float16, and so may short partial sums be
  i16,    ///< bytes that are widened
  u8_i7,  ///< for weights from -64 to 64, two of whose products cannot saturate 16 bits
  u8_i8,
  i8_i8,
};

// The formats from f32_outer to f16 are *staged*: a block of a is first converted into scratch.

/// The depth of a chunk, which is a cache line of 16-bit floats, and the columns of a staged panel.
/// Such a panel has whole chunks of each tap, in an order that is its kernel's own.
inline constexpr int64_t chunk_side = 32;

/// Before those, a split panel has so many rows of floats that describe its columns.
inline constexpr int64_t split_header_rows = 2;

/// The most terms of a sum that is held in float16. Its relative error grows with the root of their
/// number, and is about 1e-3 at this one.
inline constexpr int64_t most_f16_terms = 64;

/// Row r of tap (y, x) is the input r + y * row_step + x * column_step.
struct TapShifts {
  int64_t columns = 1;  ///< the taps along x
  int64_t row_step = 0;
  int64_t column_step = 0;
};

/// The inputs of a staged product, and the room for their converted form.
struct StagedInputs {
  int64_t count = 0;     ///< the pointers in Gemm::a
  int64_t upcoming = 0;  ///< the pointers after those, which are worth prefetching
  TapShifts shifts{};
  /// For each chunk a plane or, in a split product, one of high and one of low halves. A plane has
  /// a cache line for each input, and float32 takes two planes. A kernel may transpose a plane, and
  /// may read chunk_side lines past the last.
  uint32_t* planes = nullptr;
  int64_t plane_words = 0;
  int64_t f16_terms = most_f16_terms;  ///< a product may ask for fewer, down to chunk_side
  bool prefetches_outputs = false;     ///< and addends, which only slows those that are cached
};

struct IntegerGemm;
struct StageRuns;

struct GemmKernel {
  const char* name;
  GemmFormat format;
  int64_t lanes;        ///< the sums in a vector, or in a row of a tile register
  int64_t tile_rows;    ///< of the tile of sums that it holds in registers
  int64_t panel_width;  ///< the columns of that tile
  int64_t depth_step;   ///< b is padded with zeros to a multiple of this depth
  /// Multiply-adds for each lane, in the time of one for floats.
  double speed;
  bool uses_tile_unit = false;  ///< AMX or SME

  struct ForFloats {
    /// If staged: makes a panel of rows [taps][depth][chunk_side].
    void (*pack)(const float* rows, int64_t taps, int64_t depth, float* panel) = nullptr;
    /// If staged: fills the planes of Gemm::staged from Gemm::a.
    void (*stage)(const Gemm&) = nullptr;
    /// A split product leaves the activation's function to Kernels::finish_rows. For a staged one,
    /// Gemm::b_rows counts the padded depth of all taps, and no header.
    void (*multiply)(const Gemm&) = nullptr;
  } floats{};

  struct ForIntegers {
    void (*stage)(const StageRuns&) = nullptr;
    void (*multiply)(const IntegerGemm&) = nullptr;
    int64_t column_words = 1;  ///< the words of one column that lie together in a panel
    bool needs_spare = false;  ///< IntegerGemm::spare
  } integers{};
};

#ifdef __aarch64__
extern const GemmKernel neon_gemm, neon_dot_gemm, neon_integer_gemm;
extern const GemmKernel in_order_gemm;
extern const GemmKernel dot_integer_gemm, i8mm_integer_gemm;
extern const GemmKernel neon_f16_gemm, mmla_bfloat_gemm;
extern const GemmKernel sme_gemm, sme_f16_gemm, sme_integer_gemm;
#else
extern const GemmKernel baseline_gemm, baseline_dot_gemm, baseline_integer_gemm;
extern const GemmKernel avx2_gemm, avx2_dot_gemm, avx2_integer_gemm;
extern const GemmKernel avx512_gemm, avx512_dot_gemm, avx512_integer_gemm;
extern const GemmKernel seven_bit_integer_gemm, avx_vnni_integer_gemm;
extern const GemmKernel vnni_integer_gemm, avx512_bfloat_gemm;
extern const GemmKernel amx_split_gemm, amx_bfloat_gemm, amx_integer_gemm;
#endif

}  // namespace tilewise::cpu
