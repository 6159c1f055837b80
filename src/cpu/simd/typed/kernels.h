// The microkernels that serve many element types. Most are plain loops without branches or calls,
// which the compiler vectorises for each instruction set. All that ../kernels.h says holds here.
#pragma once

#include <tilewise/operators.h>

#include <cstdint>

#include "ops/rescaling.h"

namespace tilewise::cpu {

struct MapInputs {
  const void* of[3];
};

/// A function of dense arrays. No input may overlap the output.
using TypedLoop = void (*)(const MapInputs& inputs, void* output, int64_t count);

struct Extent {
  int64_t size = 1;
  int64_t stride = 0;
};

inline constexpr int64_t widest_fold = 1024;

/// Up to `widest_fold` results of a Reduce.
struct Fold {
  const void* input = nullptr;
  void* output = nullptr;
  int64_t count = 0;
  int64_t input_stride = 0;
  int64_t output_stride = 0;
  /// The loops over the terms of one result.
  const Extent* outer_terms = nullptr;
  int outer_loops = 0;
  Extent inner_terms{};
  int64_t divisor = 1;
};

/// The running results along up to `widest_fold` lines.
struct Scan {
  const void* input = nullptr;
  void* output = nullptr;
  int64_t count = 0;
  int64_t input_stride = 0;
  int64_t output_stride = 0;
  int64_t length = 0;
  int64_t input_step = 0;  ///< along a line
  int64_t output_step = 0;
};

/// offsets[i] = i * step + indices[i] * axis.stride, where a negative index counts from the end.
struct IndexLookup {
  const void* indices = nullptr;
  int64_t index_stride = 0;
  int64_t count = 0;
  Extent axis{};
  int64_t step = 0;
  int64_t* offsets = nullptr;
};

/// Pairs `count` contiguous runs, which lie `stride` apart on one side, with those at the offsets
/// on the other side. The source may have any alignment.
struct IndexedRuns {
  const int64_t* offsets = nullptr;
  int64_t count = 0;
  int64_t run = 1;
  int64_t stride = 0;
  const std::byte* source = nullptr;
  std::byte* target = nullptr;
};

/// Sixteen bytes of a target, each picked from the sixteen at `start` in a source.
struct ByteShuffle {
  int64_t start = 0;
  uint8_t picks[16]{};
};

/// Turns elements into integers that are larger for those that rank better, and equal for ties.
struct RankKeys {
  const void* values = nullptr;
  int64_t stride = 0;
  int64_t count = 0;
  bool largest = true;
  bool nan_first = true;
  int64_t* keys = nullptr;
};

inline constexpr int64_t leaderboard_lists = 128;

/// The best keys so far of several lists, best first, and their places in those lists.
struct Leaderboard {
  static constexpr int64_t most_ranks = 8;
  int64_t keys[most_ranks][leaderboard_lists];
  int64_t places[most_ranks][leaderboard_lists];
};

/// A stack of matrices.
template <typename Data>
struct MatrixStack {
  Data* data = nullptr;
  int64_t matrix_stride = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

/// c = a b, with no packing. It is fast if the rows of b and c are contiguous, or else the rows of
/// a and the columns of b.
struct DirectProduct {
  int64_t matrices = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  MatrixStack<const void> a{};
  MatrixStack<const void> b{};
  MatrixStack<void> c{};
};

/// Adds to the sums of one output pixel what one tap of a convolution brings from an input pixel.
/// The channels of both are contiguous, and so are the weights for the outputs of a group.
struct FixedPointTap {
  int64_t groups = 1;
  int64_t group_inputs = 0;
  int64_t group_outputs = 0;
  int64_t group_stride = 0;  ///< of the weights, as is the next
  int64_t input_stride = 0;
  const int16_t* pixel = nullptr;
  const int16_t* weights = nullptr;
  double* sums = nullptr;
};

/// The weighted sum of some lines, term by term in their order. A line may be the target itself.
template <typename T>
struct Blend {
  enum class Result : uint8_t { sum, rounded_sum, largest_term };
  const T* const* lines = nullptr;
  const T* weights = nullptr;
  int64_t terms = 0;  ///< at least 1
  int64_t count = 0;
  T* target = nullptr;
  Result result = Result::sum;
};

/// Pixel x of the target is the weighted sum of the source's pixels from firsts[x] on, without
/// those whose weight is 0. Both lines are dense, and are followed by a vector of spare room.
template <typename T>
struct LineResampling {
  const T* source = nullptr;
  T* target = nullptr;
  int64_t pixels = 0;
  int64_t depth = 0;  ///< the elements in a pixel
  int64_t taps = 0;
  /// Both tables go on to a whole vector of pixels, and the weights lie as [vector][tap][lane].
  const int32_t* firsts = nullptr;
  const T* weights = nullptr;
  /// Whether the firsts of each vector of pixels ascend, by less than the lanes in all.
  bool is_compact = false;
};

template <typename T>
struct ResampleKernels {
  int64_t lanes;
  void (*blend)(const Blend<T>&);
  void (*resample)(const LineResampling<T>&);
};

template <typename Job>
using Microkernel = void (*)(const Job&);

/// The functions that choose a kernel give null if there is none, as for most work on 16-bit
/// floats.
struct TypedKernels {
  /// The second input is alpha and beta, as two elements.
  TypedLoop (*unary)(Unary::Function function, DType type);
  TypedLoop (*binary)(Binary::Function function, DType type);
  TypedLoop (*cast)(DType from, DType to);
  /// To 16-bit integers of either signedness.
  void (*quantize_words)(const Quantize& op, const float* input, uint16_t* output, int64_t count);
  /// From whole numbers to the low 16 bits of their results.
  void (*rescale)(const Rescaling& by, const double* values, uint16_t* output, int64_t count);
  Microkernel<FixedPointTap> add_fixed_point_tap;
  TypedLoop (*where)(int64_t element_size);
  Microkernel<Fold> (*fold)(Reduce::Function function, DType type);
  /// The sum of contiguous uint8, int8 or int16, modulo 2^32.
  int32_t (*sum_narrow)(DType type, const void* values, int64_t count);
  Microkernel<Scan> (*scan)(bool multiplies, DType type);
  Microkernel<DirectProduct> (*product)(DType type);

  /// These return false if an index is out of range.
  bool (*look_up_int32)(const IndexLookup&);
  bool (*look_up_int64)(const IndexLookup&);
  Microkernel<IndexedRuns> (*gather)(int64_t element_size);
  Microkernel<IndexedRuns> (*scatter)(int64_t element_size);
  /// The source must be aligned. Each run joins what the target has, in their order.
  Microkernel<IndexedRuns> (*scatter_joining)(Binary::Function function, DType type);
  /// Fills at least 16 bytes. The last shuffle is for the last 16 of them.
  void (*shuffle_bytes)(const ByteShuffle* shuffles, const std::byte* source, std::byte* target,
                        int64_t bytes);

  Microkernel<RankKeys> (*rank_keys)(DType type);
  /// The place of the first key that is larger than `bar`, or else `count`.
  int64_t (*first_above)(const int64_t* keys, int64_t count, int64_t bar);
  int64_t (*first_largest)(const int64_t* keys, int64_t count);
  /// Enters the keys that the first `lists` have at `place`, which counts up from 0.
  void (*enter)(Leaderboard& board, int64_t ranks, int64_t lists, int64_t* keys, int64_t place);

  ResampleKernels<float> floats;
  ResampleKernels<double> doubles;
};

}  // namespace tilewise::cpu
