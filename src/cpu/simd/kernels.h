// The microkernels. They take pointers and strides, counted in elements, and know no policy. They
// touch nothing past the ends that they are given. They are called with denormals kept, and those
// that multiply matrices or convolve flush them in their own sums.
//
// table.cpp is compiled once for each instruction set, with that set's flags, and each copy fills
// one table. The linker must never take a shared inline function from such a copy, so the files of
// this folder keep their code in an unnamed namespace and use no templates of the standard library.
#pragma once

#include <tilewise/operators.h>

#include <cstddef>
#include <cstdint>

#include "cpu/simd/attention_kernels.h"
#include "cpu/simd/typed/kernels.h"

namespace tilewise::cpu {

/// An activation as kernels apply it: a clamp, which happens in registers, and then any other
/// function, on results that are still in the cache.
struct Activation {
  float low = -__builtin_inff();
  float high = __builtin_inff();
  Unary::Function function = Unary::Function::identity;
  float alpha = 0;
  float beta = 0;
};

/// The elements that the pointers of a Gemm lead to. A kernel takes float32, and the 16-bit float
/// that its GemmFormat is named for.
struct GemmTypes {
  DType a = DType::f32;
  DType addend = DType::f32;
  DType c = DType::f32;
  bool factors_fit_f16 = false;  ///< as in Fusion
};

struct StagedInputs;

/// c = activation(bias + a b + addend). Rows of a, c and the addend are found through tables of
/// pointers, which is what lets one kernel serve any convolution, with no copy of its input.
struct Gemm {
  int64_t rows = 0;
  int64_t columns = 0;
  /// A row of a is `taps` runs of `depth` elements. Run t of row r is at a[t * rows + r] +
  /// a_offset.
  int64_t taps = 1;
  int64_t depth = 0;
  const float* const* a = nullptr;
  int64_t a_offset = 0;
  /// Panels of Kernels::panel_width columns, row after row. The last is only as wide as its columns
  /// rounded up to whole vectors. Each has `b_rows` rows, and those from `b_first_row` on are used.
  const float* b = nullptr;
  int64_t b_rows = 0;
  int64_t b_first_row = 0;
  /// If b comes from memory: what the next call will read of its own b, to be prefetched.
  const float* next_b = nullptr;
  /// Otherwise, any other memory that is worth prefetching in the course of this call.
  const float* ahead = nullptr;
  int64_t ahead_count = 0;
  /// Row r is at c[r] + c_offset. The addend is optional, and has the same offset. It is either
  /// the same table as c, with no bias, or lies apart from c.
  float* const* c = nullptr;
  int64_t c_offset = 0;
  const float* const* addend = nullptr;
  const float* bias = nullptr;
  Activation activation{};
  GemmTypes types{};
  const StagedInputs* staged = nullptr;  ///< for the kernels that stage a
};

inline constexpr int most_dot_columns = 4;

/// A rectangle of pixels whose channels are contiguous.
template <typename T>
struct Pixels {
  T* data = nullptr;
  int64_t row_stride = 0;
  int64_t pixel_stride = 0;
};

/// Bᵀ d B for one tile.
struct WinogradInputTile {
  int points_y = 0;
  int points_x = 0;
  /// The part of the tile that lies in the image, and its first pixel. The rest is zero.
  int top = 0;
  int bottom = 0;
  int left = 0;
  int right = 0;
  Pixels<const float> input{};
  int64_t channels = 0;
  float* output = nullptr;
  int64_t element_stride = 0;
  const float* gains = nullptr;  ///< optional: one for each channel
};

/// activation(Aᵀ m A + bias + residual) for one tile.
struct WinogradOutputTile {
  int points_y = 0;
  int points_x = 0;
  int tile_height = 0;
  int tile_width = 0;
  /// The part of the tile that lies in the image.
  int rows = 0;
  int columns = 0;
  const float* products = nullptr;
  int64_t element_stride = 0;
  int64_t channels = 0;
  Pixels<float> output{};
  Pixels<const float> residual{};  ///< optional
  const float* bias = nullptr;     ///< optional
  Activation activation{};
};

/// G g along one axis of many filters: `kernel` runs of `count` weights become `points` runs.
struct WinogradFilterPass {
  int points = 0;
  int kernel = 0;
  const float* matrix = nullptr;  ///< G, row after row
  int64_t count = 0;
  const float* input = nullptr;
  int64_t input_stride = 0;
  float* output = nullptr;
  int64_t output_stride = 0;
};

/// One output row of a convolution whose groups have `group_width` inputs and as many outputs. That
/// is 1 for a depthwise one, and always divides the lanes.
struct DepthwiseRow {
  int64_t group_width = 1;
  /// The rows of the kernel that meet the image, and the first pixel of the image under each.
  int64_t kernel_rows = 0;
  const float* const* input_rows = nullptr;
  int64_t input_pixel_stride = 0;
  int64_t input_width = 0;
  /// From the first of those rows on, as [vector of channels][row][input of a group][column][lane].
  const float* weights = nullptr;
  int64_t channel_weights = 0;  ///< how many each channel has, in all the rows of the kernel
  int64_t kernel_width = 0;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;
  int64_t channels = 0;
  int64_t output_width = 0;
  Pixels<float> output{};
  Pixels<const float> residual{};  ///< optional
  const float* bias = nullptr;     ///< optional
  Activation activation{};
  GemmTypes types{};  ///< for Float16Kernels: of the input, the residual and the output
};

inline constexpr int64_t most_correlated_outputs = 4;
inline constexpr int64_t correlation_slack = 128;

/// output[k][i] is the sum over the taps of weights[k][tap] * input[offsets[tap] + i]. It may read
/// and write as if the count were rounded up to a multiple of `correlation_slack`.
struct Correlation {
  const float* input = nullptr;
  const int64_t* offsets = nullptr;
  int64_t taps = 0;
  const float* weights = nullptr;
  int64_t outputs = 0;
  int64_t count = 0;
  float* output = nullptr;
  int64_t output_stride = 0;
};

enum class ReduceFunction : uint8_t { sum, min, max, squared_deviation };

/// Reduces a rectangle of pixels to one, channel by channel, and divides that by `divisor`.
struct PixelReduction {
  ReduceFunction function = ReduceFunction::sum;
  Pixels<const float> input{};
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t channels = 0;
  float* output = nullptr;
  float divisor = 1;
  const float* means = nullptr;  ///< for squared_deviation
  /// It does so for that many evenly spaced rectangles.
  int64_t repeats = 1;
  int64_t input_step = 0;
  int64_t output_step = 0;
};

inline constexpr int64_t most_softmax_columns = 512;

/// The softmax of each column of a matrix whose rows are contiguous.
struct SoftmaxColumns {
  int64_t rows = 0;
  int64_t columns = 0;
  const float* input = nullptr;
  int64_t input_stride = 0;
  float* output = nullptr;
  int64_t output_stride = 0;
  bool logarithm = false;
};

/// The first seven are those of Binary.
enum class MapFunction : uint8_t {
  add,
  subtract,
  multiply,
  divide,
  min,
  max,
  power,
  prelu,
  first,
  normalize
};

/// output = activation(function(a, b, c, d)) over a matrix. `first` is a; `normalize` is
/// (a - b) * c + d.
struct Map {
  struct Operand {
    const float* data = nullptr;
    int64_t row_stride = 0;
    bool broadcast = false;  ///< one value for a whole row; otherwise the row is contiguous
  };
  MapFunction function = MapFunction::first;
  int64_t rows = 0;
  int64_t columns = 0;
  Operand operands[4]{};
  float* output = nullptr;
  int64_t output_stride = 0;
  Activation activation{};
};

/// output[i * ways + w] = activation(input[w * input_stride + i] * scale + shift), for 2 to 4 ways.
/// The runs of the input are read in whole vectors.
struct Interleave {
  int64_t ways = 2;
  int64_t count = 0;
  const float* input = nullptr;
  int64_t input_stride = 0;
  float scale = 1;
  float shift = 0;
  Activation activation{};
  float* output = nullptr;
  const float* next_output = nullptr;  ///< to be prefetched
};

struct LayerNormRow {
  int64_t count = 0;
  const float* input = nullptr;
  const float* scale = nullptr;
  const float* shift = nullptr;  ///< optional
  float epsilon = 0;
  float* output = nullptr;
  bool rms = false;
};

/// c = a b for one row a, and a strip of b that is one run of memory, row after row. The cache
/// serves that faster than it does the panels of a Gemm, whose bits it gives.
struct StripProduct {
  const float* a = nullptr;
  int64_t depth = 0;
  const float* b = nullptr;
  int64_t width = 0;  ///< of b: 1 to 4 times Kernels::panel_width
  float* c = nullptr;
  int64_t columns = 0;
};

/// One time step of some hidden units of one sequence, once the recurrent products are there. Each
/// pointer is at the first of those units.
struct RecurrentGates {
  Recurrent::Cell cell = Recurrent::Cell::lstm;
  int phase = 0;  ///< a GRU whose reset comes first has the candidate's product only in phase 1
  int64_t units = 0;
  int64_t hidden_size = 0;  ///< from one gate to the next
  float* sums = nullptr;    ///< which it overwrites
  const float* projected = nullptr;
  const float* extra = nullptr;  ///< optional, as in Recurrent
  const float* previous = nullptr;
  /// An LSTM's cell state. For a GRU of two phases, the update gate and the reset hidden state.
  float* memory = nullptr;
  float* next = nullptr;
  Activation gate{};
  Activation candidate{};
  Activation output{};
  float clip = 0;
};

struct Box {
  float top;
  float left;
  float bottom;
  float right;
  float area;
};

/// Each column goes on with zeros to a whole vector.
struct BoxColumns {
  int64_t count;
  const float* tops;
  const float* lefts;
  const float* bottoms;
  const float* rights;
  const float* areas;
};

/// A matrix of elements of 1, 2, 4 or 8 bytes, with any strides and any alignment.
struct MatrixCopy {
  int64_t element_size = 4;
  int64_t rows = 0;
  int64_t columns = 0;
  const void* source = nullptr;
  int64_t source_row_stride = 0;
  int64_t source_column_stride = 0;
  void* target = nullptr;
  int64_t target_row_stride = 0;
  int64_t target_column_stride = 1;
};

/// Rows of float16 or bfloat16, to become a dense matrix of floats.
struct HalfRows {
  DType type = DType::f16;
  int64_t rows = 0;
  int64_t columns = 0;
  const std::byte* source = nullptr;
  int64_t source_stride = 0;
  float* target = nullptr;
};

/// Output that is written in order, past the caches. That works on whole lines only, so a line that
/// has several sources is put together in a buffer.
struct LineWriter {
  explicit LineWriter(std::byte* start)
      : foreign(reinterpret_cast<intptr_t>(start) % 64), target(start - foreign), held(foreign) {}

  int64_t foreign;    ///< the bytes of the line that lie before the stream's start
  std::byte* target;  ///< the first line that has not been sent
  int64_t held;       ///< the bytes of it that are in the buffer
  alignas(64) std::byte buffer[3 * 64]{};  ///< the line, between two margins
};

/// A part of each row of a stream: for row r, the bytes at  sources[source] + offset + r * stride.
struct StreamPiece {
  size_t source = 0;
  int64_t offset = 0;
  int64_t stride = 0;
  int64_t bytes = 0;
};

struct StreamRows {
  const std::byte* const* sources = nullptr;
  const StreamPiece* pieces = nullptr;
  size_t piece_count = 0;
  int64_t first_row = 0;
  int64_t rows = 0;
};

/// In place, on contiguous 8- or 16-bit integers. See Requantization for the formula.
struct Requantize {
  DType type = DType::u8;
  void* data = nullptr;
  int64_t count = 0;
  int32_t from_zero = 0;
  float multiplier = 1;
  int32_t to_zero = 0;
};

struct VisionKernels;

struct Kernels {
  int64_t lanes;        ///< floats in a vector
  int64_t tile_rows;    ///< of the tile of c that a GEMM holds in registers
  int64_t panel_width;  ///< the columns of that tile
  const TypedKernels* typed;
  const VisionKernels* vision;

  /// That of the GemmKernel for plain floats, for those who pack their own panels.
  void (*gemm)(const Gemm&);
  /// Applies the activation's function to the rows of c, after a kernel that has only clamped.
  void (*finish_rows)(const Gemm&);
  /// Returns the tile's energy: the sum of its squares, each times the gain of its channel.
  float (*winograd_input)(const WinogradInputTile&);
  void (*winograd_output)(const WinogradOutputTile&);
  void (*winograd_filter)(const WinogradFilterPass&);
  /// Whether the square of some value, times its gain, is more than `energy`.
  bool (*exceeds_energy)(const float* values, const float* gains, int64_t count, float energy);
  bool (*are_zeros)(const float* values, int64_t count);
  void (*depthwise)(const DepthwiseRow&);
  void (*correlate)(const Correlation&);
  void (*reduce)(const PixelReduction&);
  /// Reduces contiguous values to one. `mean` is for squared_deviation.
  float (*reduce_run)(ReduceFunction function, const float* values, int64_t count, float mean);
  /// The index of the first that equals the value, or else the count.
  int64_t (*find)(const float* values, int64_t count, float value);
  void (*map)(const Map&);
  void (*interleave)(const Interleave&);
  void (*softmax)(const float* input, float* output, int64_t count, bool logarithm);
  void (*softmax_columns)(const SoftmaxColumns&);
  void (*layer_norm)(const LayerNormRow&);
  void (*attend_panel)(const AttentionPanel&);
  /// Its part between the two products: turns the scores into powers, and gives for each query the
  /// factor that the earlier sums must shrink by.
  void (*update_softmax)(const AttentionPanel&, float* factors);
  void (*attend_row)(const AttentionRow&);
  /// Whether any of it is other than -infinity.
  bool (*read_mask)(const MaskRows&);
  void (*rotate)(const RotaryRow&);
  void (*strip_product)(const StripProduct&);
  void (*recurrent_gates)(const RecurrentGates&);
  /// Whether its intersection over union with any of the others exceeds the threshold.
  bool (*overlaps_any)(const Box& box, const BoxColumns& others, float threshold);
  void (*copy_matrix)(const MatrixCopy&);
  void (*widen)(const HalfRows&);
  /// Appends rows to a stream. Nothing is sure to have arrived until the stream is finished.
  void (*stream)(LineWriter& stream, const StreamRows& rows);
  void (*finish_stream)(LineWriter& stream);
  void (*requantize)(const Requantize&);
  /// Runs nothing but independent multiply-adds, to measure their peak rate. Returns their count.
  int64_t (*multiply_add_burst)(int64_t rounds, float* sink);
};

#ifdef __aarch64__
extern const Kernels neon_kernels;
#else
extern const Kernels baseline_kernels;
extern const Kernels avx2_kernels;
extern const Kernels avx512_kernels;
#endif

}  // namespace tilewise::cpu
