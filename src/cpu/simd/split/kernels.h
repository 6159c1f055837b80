// Split products, under the rules of ../kernels.h: float32 results from a bfloat16 matrix engine.
// Each operand is the sum of a high and a low bfloat16, which keeps 16 bits of it, and
// a b = a.high b.high + a.high b.low + a.low b.high  to a relative error of about 4.4e-6.
#pragma once

#include "cpu/simd/kernels.h"

namespace tilewise::cpu {

/// The rows and the columns of a tile of sums, and the depth of a chunk.
inline constexpr int64_t split_side = 32;

/// A panel has split_side columns. It begins with so many rows of floats that describe them, and
/// goes on with a chunk of each tap, then the next chunk of each tap, and so on.
inline constexpr int64_t split_header_rows = 2;

/// Row r of tap (y, x) is the input r + y * row_step + x * column_step.
struct TapShifts {
  int64_t columns = 1;  ///< the taps along x
  int64_t row_step = 0;
  int64_t column_step = 0;
};

/// The inputs of a product, and the room for their halves.
struct SplitInputs {
  int64_t count = 0;
  int64_t upcoming = 0;  ///< the pointers after those in Gemm::a, which are worth prefetching
  TapShifts shifts{};
  /// For each chunk, a plane of high halves and one of low halves. A plane has a cache line for
  /// each input, and then split_side lines to spare.
  uint32_t* planes = nullptr;
  int64_t plane_words = 0;
};

struct SplitKernels {
  /// What a product must save before it is worth the engine. On many threads, small ones lose.
  int64_t least_gain_cycles;
  /// Makes a panel of rows [taps][depth][split_side].
  void (*pack)(const float* rows, int64_t taps, int64_t depth, float* panel);
  /// Fills the planes from Gemm::a, which has `inputs.count` pointers.
  void (*split_inputs)(const Gemm& gemm, const SplitInputs& inputs);
  /// As Kernels::gemm, but for the activation's function. The rows of b are counted without the
  /// header.
  void (*gemm)(const Gemm& gemm, const SplitInputs& inputs);
};

extern const SplitKernels amx_split_kernels;

}  // namespace tilewise::cpu
