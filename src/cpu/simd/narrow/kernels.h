// The microkernels for weights that stay narrow in memory, under the rules of ../kernels.h. There
// is a table for each way of multiplying bytes.
//
// The weights are packed in panels of `narrow_panel_vectors` vectors of columns, so that one row of
// the input reads them as one stream. A panel is its blocks in turn, and a block is
//
//   scales        a float for each column
//   zero points   a byte or a float for each column, unless they are uniform
//   column sums   an int32 for each column, if the weights are one block of bytes
//   codes         its groups of 8 rows; the last block has only as many as the depth needs
//
// A group of 16-bit floats is row after row. Otherwise a column has 32-bit words. Byte j of a word
// is row j, in the first of two rows of words, and row j + 4 in the second. With 4 bits, the second
// row of words lies in the high halves of the bytes of the first.
#pragma once

#include "backend/weight_format.h"
#include "cpu/simd/kernels.h"

namespace tilewise::cpu {

inline constexpr int narrow_panel_vectors = 4;
inline constexpr int group_rows = 8;
/// The most rows of NarrowKernels::multiply_floats.
inline constexpr int most_unpacking_rows = 4;
/// A product of bytes may read whole tiles of so many rows, and steps of such a depth. So there
/// must be memory for that beyond the rows of a, and beyond the last panel of 8-bit weights.
inline constexpr int widest_byte_tile = 32;
inline constexpr int deepest_byte_step = 64;

struct NarrowLayout {
  WeightFormat format = WeightFormat::u8;
  ZeroPoints zero_points = ZeroPoints::uniform;
  float uniform_zero_point = 0;
  int64_t groups = 0;  ///< in a panel
  int64_t block_groups = 0;
  // In bytes. The first two count from the start of a block.
  int64_t sums_offset = 0;
  int64_t codes_offset = 0;
  int64_t group_bytes = 0;
  int64_t block_bytes = 0;
  int64_t panel_bytes = 0;
};

/// c = a b + bias + residual, for some columns of b from the start of a panel on.
struct NarrowProduct {
  const NarrowLayout* layout = nullptr;
  const std::byte* b = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  float* c = nullptr;
  int64_t c_stride = 0;             ///< and that of the residual
  const float* bias = nullptr;      ///< optional
  const float* residual = nullptr;  ///< optional
};

/// A block of a row of a, whose signed bytes q stand for scale * (q - zero_point).
struct BlockFactor {
  float scale;
  int32_t sum;  ///< of q - zero_point
};

/// Each row goes on with bytes of 0 to a multiple of `deepest_byte_step`.
struct QuantizedRows {
  int64_t depth = 0;
  int64_t blocks = 0;
  int8_t* bytes = nullptr;
  int64_t stride = 0;
  BlockFactor* factors = nullptr;  ///< [row][block]
  int32_t zero_point = 0;          ///< 0, unless the weights have column sums
};

/// Some groups of one panel, as the floats that Gemm::b describes.
struct UnpackPanel {
  const NarrowLayout* layout = nullptr;
  const std::byte* b = nullptr;
  int64_t columns = 0;
  int64_t first_group = 0;
  int64_t groups = 0;
  int64_t gemm_panel_width = 0;
  float* target = nullptr;
};

struct NarrowKernels {
  const char* integer_name;
  int64_t panel_width;
  int64_t tile_rows;  ///< of multiply_bytes

  /// Quantises the first row of the target, with a scale for each block and no zero point.
  void (*quantize_blocks)(const float* input, int64_t block_size, const QuantizedRows& target);
  /// The same as one block, with this scale and the target's zero point.
  void (*quantize_row)(const float* input, float scale, const QuantizedRows& target);
  /// The weights must be codes with integer zero points.
  void (*multiply_bytes)(const NarrowProduct&, const QuantizedRows& a);

  // A table that is only there for its product of bytes has neither of these.

  /// Unpacks the weights in registers. Each row of a goes on with zeros to a whole group.
  void (*multiply_floats)(const NarrowProduct&, const float* a, int64_t a_stride){};
  void (*unpack)(const UnpackPanel&){};
};

#ifdef __aarch64__
extern const NarrowKernels neon_narrow_kernels;
extern const NarrowKernels dot_narrow_kernels;
extern const NarrowKernels i8mm_narrow_kernels;
#else
extern const NarrowKernels baseline_narrow_kernels;
extern const NarrowKernels avx2_narrow_kernels;
extern const NarrowKernels avx512_narrow_kernels;
extern const NarrowKernels vnni_narrow_kernels;
extern const NarrowKernels amx_narrow_kernels;
#endif

}  // namespace tilewise::cpu
