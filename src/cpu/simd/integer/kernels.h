// The microkernels for 8-bit integers, under the rules of ../kernels.h. There is a GemmKernel for
// each way of multiplying bytes, and all of them give the same bits.
#pragma once

#include "cpu/simd/gemm_kernel.h"
#include "ops/quantized.h"

namespace tilewise::cpu {

/// Bytes that are read as unsigned once `flip` is XORed into them: 0x80 for int8, or else 0.
struct ByteFormat {
  uint8_t flip = 0;
  int32_t zero = 0;  ///< the zero point, after the flip
};

/// Copies runs of bytes into the rows of an IntegerGemm's a, XORed with `flip`, and widened if the
/// kernels multiply 16-bit numbers.
struct StageRuns {
  int64_t runs = 0;
  int64_t length = 0;
  const std::byte* source = nullptr;
  int64_t source_stride = 0;
  uint8_t flip = 0;
  std::byte* target = nullptr;
  int64_t target_stride = 0;  ///< in bytes
};

/// Column k of a sum becomes the element for  float(sum + offsets[k]) * factors[k],  or just
/// sum + offsets[k]  for int32. Both arrays are read in whole vectors.
struct SumFormat {
  const int32_t* offsets = nullptr;
  const float* factors = nullptr;
  Store store{};
};

/// The product of a and b, whose words each hold word_values_of() its format along the depth.
struct IntegerGemm {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t words = 0;
  /// It has room for whole tiles of rows, and the kernel may rearrange it.
  int32_t* a = nullptr;
  int64_t a_stride = 0;
  int32_t* spare = nullptr;  ///< scratch for a tile of rows, if the kernel asks for it
  /// Panels of signed values, as those of Gemm, with a word in place of each float.
  const int32_t* b = nullptr;
  bool b_comes_from_memory = false;
  const int32_t* row_offsets = nullptr;  ///< optional: added to the sums of each row
  SumFormat format{};
  /// Row r begins `first_column` elements into c[r].
  std::byte* const* c = nullptr;
  int64_t first_column = 0;
};

/// Bᵀ d B of F(2×2, 3×3), from bytes to 16-bit numbers, for at least two vectors' worth of
/// channels.
struct ByteTile {
  const std::byte* pixels[4][4]{};
  ByteFormat format{};
  int64_t channels = 0;
  int32_t* output = nullptr;
  int64_t point_stride = 0;
};

/// Stores a quarter of Aᵀ m A, in row order. A pixel that is null is left out.
struct SumTile {
  const int32_t* products = nullptr;
  int64_t point_stride = 0;
  int64_t columns = 0;
  SumFormat format{};
  std::byte* pixels[4]{};
};

/// One row of pixels, from bytes to the floats that are their distance from the zero point.
struct CentrePixels {
  int64_t pixels = 0;
  int64_t channels = 0;
  Pixels<const std::byte> input{};
  ByteFormat format{};
  float* output = nullptr;  ///< with the channels rounded up to whole vectors
};

/// The way back, for whole numbers that lie likewise.
struct StorePixels {
  int64_t pixels = 0;
  int64_t channels = 0;
  const float* sums = nullptr;
  SumFormat format{};
  Pixels<std::byte> output{};  ///< its strides are in bytes
};

/// One window of a pooling. See pool_factor().
struct PoolBytes {
  bool takes_maximum = false;
  Pixels<const std::byte> input{};
  ByteFormat format{};
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t channels = 0;
  float factor = 1;
  Store store{};
  std::byte* output = nullptr;
};

struct CombineBytes {
  int64_t count = 0;
  const std::byte* a = nullptr;
  const std::byte* b = nullptr;
  ByteFormat a_format{};
  ByteFormat b_format{};
  BinaryFactors factors{};
  Store store{};
  std::byte* output = nullptr;
};

/// The values along the depth that a word of that format holds: four of 8 bits, or two of 16.
constexpr int64_t word_values_of(GemmFormat format) { return format == GemmFormat::i16 ? 2 : 4; }

struct IntegerKernels {
  const GemmKernel* product;  ///< the one of 16-bit numbers, which needs no further instructions

  void (*winograd_input)(const ByteTile&);
  void (*winograd_output)(const SumTile&);
  void (*centre)(const CentrePixels&);
  void (*store)(const StorePixels&);
  void (*pool)(const PoolBytes&);
  void (*combine)(const CombineBytes&);
  void (*quantize)(const float* input, float scale, const Store& store, std::byte* output,
                   int64_t count);
  /// `scales` is optional.
  void (*dequantize)(const std::byte* input, ByteFormat format, float scale, const float* scales,
                     float* output, int64_t count);
};

#ifdef __aarch64__
extern const IntegerKernels neon_integer_kernels;
#else
extern const IntegerKernels baseline_integer_kernels;
extern const IntegerKernels avx2_integer_kernels;
extern const IntegerKernels avx512_integer_kernels;
#endif

}  // namespace tilewise::cpu
