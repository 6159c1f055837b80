// An operator is a plain value, which compares equal by its members. Each comment lists the inputs
// and then the output; an input in brackets may be left out. A negative axis counts from the end.
#pragma once

#include <tilewise/tensor.h>
#include <tilewise/vision.h>

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#pragma GCC visibility push(default)
namespace tilewise {

/// `{top, left, bottom, right}`, or one number for all.
struct Pads2d {
  Pads2d() = default;
  constexpr Pads2d(int64_t all_round) : Pads2d(all_round, all_round, all_round, all_round) {}
  constexpr Pads2d(int64_t above, int64_t to_left, int64_t below, int64_t to_right)
      : top(above), left(to_left), bottom(below), right(to_right) {}

  int64_t top = 0;
  int64_t left = 0;
  int64_t bottom = 0;
  int64_t right = 0;

  friend bool operator==(const Pads2d&, const Pads2d&) = default;
};

/// One element as it is stored. It must lie in the range of the tensor that it is for.
using Scalar = std::variant<int64_t, uint64_t, double>;

// Elementwise -------------------------------------------------------------------------------------

/// x -> function(x). Also the activation that other operators apply to their result.
/// Integers take identity, relu, clip, negate and abs; floats take all.
struct Unary {
  enum class Function : uint8_t {
    identity,
    relu,
    clip,          ///< min(max(x, alpha), beta)
    leaky_relu,    ///< alpha * x below zero
    hard_sigmoid,  ///< alpha * x + beta, clipped to [0, 1]
    hard_swish,
    sigmoid,
    silu,  ///< x * sigmoid(x)
    tanh,
    gelu,
    gelu_tanh,  ///< gelu by its approximation with tanh
    erf,
    exp,
    sqrt,
    reciprocal,
    negate,
    abs,
    log,
    sin,
    cos,
    floor,
    ceil,
    round,        ///< to nearest, ties to even
    elu,          ///< alpha * (exp(x) - 1) below zero
    softplus,     ///< log(1 + exp(x))
    mish,         ///< x * tanh(softplus(x))
    affine,       ///< alpha * x + beta
    scaled_tanh,  ///< alpha * tanh(beta * x)
    softsign,     ///< x / (1 + |x|)
    threshold,    ///< 0 below alpha, and x elsewhere
    asin,
    acos,
    atan,
  };
  Function function = Function::identity;
  double alpha = 0;
  double beta = 0;
  bool operator==(const Unary&) const = default;
};

struct Relu : Unary {
  constexpr Relu() : Unary{Function::relu} {}
};

struct Clip : Unary {
  constexpr Clip(double low, double high) : Unary{Function::clip, low, high} {}
};

/// a, b -> activation(function(a, b)), broadcast as in NumPy. Min and max propagate NaN. Integers
/// wrap around; their division rounds towards zero, and gives 0 for a divisor of 0.
struct Binary {
  enum class Function : uint8_t {
    add,
    subtract,
    multiply,
    divide,
    min,
    max,
    power,
    modulo,     ///< with the sign of b, as Python's %
    remainder,  ///< with the sign of a, as C's % and fmod
    equal,      ///< gives bool, as do the next two
    less,
    less_or_equal,
    bit_and,  ///< for integers and bool, as are the next two
    bit_or,
    bit_xor,
    prelu,  ///< a * b where a is below zero, and a elsewhere
  };
  Function function = Function::add;
  Unary activation{};
  bool operator==(const Binary&) const = default;
};

/// a, b -> a * b * scale, broadcast as in NumPy, with an exact product and one rounding. Each
/// tensor has 8- or 16-bit integers of a type of its own, which are plain or fixed-point.
struct ScaledMultiply {
  enum class Rounding : uint8_t { half_even, half_up, toward_zero };
  enum class Overflow : uint8_t { saturate, wrap };
  /// Not negative. Unless it is a multiple of 2^-16, it stands for the simplest fraction that
  /// rounds to it, so that 1.0F / 255 divides by 255.
  float scale = 1;
  Rounding rounding = Rounding::half_even;
  Overflow overflow = Overflow::saturate;
  /// Of the output. Both are by default those of a.
  std::optional<DType> type{};
  std::optional<Quantization> quantization{};
  bool operator==(const ScaledMultiply&) const = default;
};

/// condition, a, b -> a where the bool condition holds and b elsewhere, broadcast as in NumPy.
struct Where {
  bool operator==(const Where&) const = default;
};

/// x -> x as another type. A float becomes an integer by truncation, saturating; NaN becomes 0.
struct Cast {
  DType type = DType::f32;
  bool operator==(const Cast&) const = default;
};

// Convolution and matrix product ------------------------------------------------------------------

/// x[N,C,H,W], weights[K,C/groups,kh,kw], [bias[K]] -> [N,K,H',W']. Negative pads crop.
struct Conv2d {
  Size2d stride{};
  Pads2d pads{};
  Size2d dilation{};
  int64_t groups = 1;
  Unary activation{};
  bool operator==(const Conv2d&) const = default;
};

/// x[N,C,H,W], weights[C,K/groups,kh,kw], [bias[K]] -> [N,K,H',W'], as ONNX's ConvTranspose and
/// PyTorch's conv_transpose2d. Pads crop the output, and negative ones extend it.
struct Deconv2d {
  Size2d stride{};
  Pads2d pads{};
  Size2d output_padding{0, 0};
  Size2d dilation{};
  int64_t groups = 1;
  Unary activation{};
  bool operator==(const Deconv2d&) const = default;
};

/// A deconvolution stated as "upsample, then convolve": the input is spread out by `stride`, gains
/// `top` rows of zeros above and `right` columns on the right (each fewer than the stride), gains
/// `pad` zeros all round, and goes through an ordinary convolution.
struct InnerBorder {
  Size2d stride{};
  Size2d pad{0, 0};
  int64_t top = 0;
  int64_t right = 0;
};

struct MappedDeconv2d {
  Deconv2d op;
  Tensor weights;  ///< a view of the weights that were given
};

/// The Deconv2d and its weights that compute `form` with the convolution's `weights[K,C,kh,kw]`.
/// Throws Error if the form is impossible.
MappedDeconv2d deconv2d_inner_border(const InnerBorder& form, const Tensor& weights);

/// a[...,M,K], b[...,K,N], [bias[N]] -> [...,M,N]. The leading axes broadcast. With a float32 a,
/// b may be float16 or bfloat16, and a constant b[K,N] then stays that narrow in memory.
struct MatMul {
  Unary activation{};
  bool operator==(const MatMul&) const = default;
};

// The three stages of Winograd convolution. `tile` is the outputs per tile, and a transformed tile
// has (tile.height + kh - 1) * (tile.width + kw - 1) elements. Along each axis, tile + kernel - 1
// must be 4, 6 or 8 with both at least 2, or else both must be 1. Tiles are in row order.

/// x[N,C,H,W] -> [N,elements,tiles,C]
struct WinogradInputTransform {
  Size2d tile{2, 2};
  Size2d kernel{3, 3};
  Pads2d pads{};
  bool operator==(const WinogradInputTransform&) const = default;
};

/// weights[K,C,kh,kw] -> [elements,C,K]
struct WinogradFilterTransform {
  Size2d tile{2, 2};
  bool operator==(const WinogradFilterTransform&) const = default;
};

/// products[N,elements,tiles,K], [bias[K]] -> [N,K,output.height,output.width], where the products
/// are the MatMul of the other two transforms.
struct WinogradOutputTransform {
  Size2d tile{2, 2};
  Size2d kernel{3, 3};
  Size2d output{};
  bool operator==(const WinogradOutputTransform&) const = default;
};

// Pooling, reduction and normalisation ------------------------------------------------------------

/// x[N,C,H,W] -> [N,C,H',W']. Max ignores the pads and propagates NaN.
struct Pool2d {
  enum class Function : uint8_t { max, average };
  Function function = Function::max;
  Size2d kernel{};
  Size2d stride{};
  Pads2d pads{};
  Size2d dilation{};
  /// Adds a last, partial window, unless it would start in the padding.
  bool ceil_mode = false;
  /// Whether the pads count in an average's divisor.
  bool count_pads = false;
  bool operator==(const Pool2d&) const = default;
};

/// x -> x reduced along `axes`. With no axes, nothing is reduced. Min and max propagate NaN.
struct Reduce {
  enum class Function : uint8_t { mean, sum, min, max, product };
  Function function = Function::mean;
  Dims axes{};
  bool keep_dims = false;
  bool operator==(const Reduce&) const = default;
};

/// x -> the running sums of x along an axis, each of which includes its own element.
struct CumulativeSum {
  int axis = -1;
  bool multiplies = false;  ///< makes them running products
  bool operator==(const CumulativeSum&) const = default;
};

/// x -> the int64 indices along `axis` of the `count` largest or smallest elements, best first.
/// Of equal elements the earlier comes first. NaN counts as larger than any number.
struct TopIndices {
  int axis = -1;
  int64_t count = 1;
  bool largest = true;
  /// Puts NaN first among the smallest too, as NumPy's argmin does.
  bool nan_first = false;
  bool operator==(const TopIndices&) const = default;
};

/// x -> softmax along one axis.
struct Softmax {
  int axis = -1;
  /// Gives its logarithm, which stays finite where the softmax itself underflows.
  bool logarithm = false;
  bool operator==(const Softmax&) const = default;
};

/// x[N,C,...], scale[C], shift[C], mean[C], variance[C] -> x's shape.
struct BatchNorm {
  float epsilon = 1e-5F;
  Unary activation{};
  bool operator==(const BatchNorm&) const = default;
};

/// x[N,C,...], scale[C], shift[C] -> x's shape, normalised over the axes after C.
struct InstanceNorm {
  float epsilon = 1e-5F;
  Unary activation{};
  bool operator==(const InstanceNorm&) const = default;
};

/// x, scale, [shift] -> x's shape, normalised over `axis` and the axes after it.
/// Scale and shift have the shape of those axes.
struct LayerNorm {
  int axis = -1;
  float epsilon = 1e-5F;
  /// Makes it an RMSNorm, which divides by the root of the mean square and subtracts no mean.
  bool rms = false;
  bool operator==(const LayerNorm&) const = default;
};

/// x[N,C,H,W] -> x / (bias + alpha * the mean of the squares in a window around x) ^ beta.
/// The window has zeros beyond the edges. With an even size, it reaches further forwards.
struct LocalResponseNorm {
  enum class Region : uint8_t {
    across_maps,  ///< `size` channels, as in ONNX's LRN
    within_row,   ///< `size` pixels of a row
    within_map,   ///< `size` by `size` pixels
  };
  int64_t size = 5;
  float alpha = 1e-4F;
  float beta = 0.75F;
  float bias = 1;
  Region region = Region::across_maps;
  bool operator==(const LocalResponseNorm&) const = default;
};

// Attention ---------------------------------------------------------------------------------------

/// softmax(scale * q kᵀ + mask) v, in memory that does not grow with Q times K:
///
///   q[...,Q,D], k[...,K,D], v[...,K,E], [mask], [key_counts[B]] -> [...,Q,E]
///
/// k and v have q's type or, if that is float32, may both have 16 bits. They have the same leading
/// axes. Each of those divides that of q, so that one head of keys serves a run of heads of
/// queries. The mask broadcasts to [...,Q,K]. It has q's type, or is float32 where q has 16 bits,
/// or is bool, where false stands for -infinity. A mask below -1e30 takes the place of its score,
/// even of NaN. The int32 or int64 key counts are for q's first axis, and are clamped to [0, K].
/// Keys beyond the count or outside the window have no effect, whatever they or their values hold.
struct Attention {
  /// Which queries give zeros where the softmax gives NaN.
  enum class Guard : uint8_t {
    none,
    masked_rows,  ///< those whose scores are all -infinity, or that have no keys
    nan_rows,     ///< all of them, as in PyTorch's exports
  };
  std::optional<float> scale{};  ///< by default 1 / sqrt(D)
  /// If positive, a scaled score s becomes soft_cap * tanh(s / soft_cap) before the mask is added.
  float soft_cap = 0;
  /// The window: a query at position p sees the keys from p - keys_before to p + keys_after. So
  /// causal attention has keys_after = 0.
  std::optional<int64_t> keys_before{};
  std::optional<int64_t> keys_after{};
  /// The position of the first query. By default the last query is at the last key that counts.
  std::optional<int64_t> first_position{};
  Guard guard = Guard::masked_rows;
  bool operator==(const Attention&) const = default;
};

/// x[...,D], cos, sin -> x with pairs (a, b) of its elements turned into (a cos - b sin,
/// b cos + a sin). The last axis of the tables has a number for each pair, or one for each element
/// that is rotated. Their other axes broadcast to those of x.
struct RotaryEmbedding {
  /// How many elements are rotated, from the first on. 0 is all D.
  int64_t size = 0;
  /// Whether a pair is two neighbours, and not one element from each half.
  bool interleaved = false;
  bool operator==(const RotaryEmbedding&) const = default;
};

/// gate, x -> function(gate) * x, for two tensors of one shape. With Silu this is SwiGLU.
struct GatedActivation {
  Unary function{Unary::Function::silu};
  bool operator==(const GatedActivation&) const = default;
};

// Recurrent layers --------------------------------------------------------------------------------

/// The time steps of a recurrent layer, in one direction or two:
///
///   projected[T,B,D,gates*H], recurrence[D,gates*H,H], states[S,B,D,H], [extra], [lengths[B]]
///   -> [T+S,B,D,H]: the hidden state at each time step, and then the final states.
///
/// `projected` is a MatMul of the layer's input, with the biases. The gates are in ONNX's order. S
/// is 2 for an LSTM (hidden, cell), and otherwise 1. Past its int32 length, a sequence's outputs
/// are 0. A length that is not from 0 to T throws in run. `extra` is an LSTM's peepholes[D,3*H], or
/// the bias[D,H] of a GRU's recurrent product for the candidate.
struct Recurrent {
  enum class Cell : uint8_t {
    rnn,
    gru,              ///< gates: update, reset, candidate. The reset comes before the product
    gru_reset_after,  ///< ONNX's linear_before_reset, which is PyTorch's GRU
    lstm,             ///< gates: input, output, forget, candidate
    coupled_lstm,     ///< ONNX's input_forget: the forget gate is 1 less the input gate
  };
  Cell cell = Cell::lstm;
  /// Whether direction 0 starts at the end of each sequence. Direction 1 goes the other way.
  bool reverse = false;
  Unary gate{Unary::Function::sigmoid};
  Unary candidate{Unary::Function::tanh};  ///< the only activation of an RNN
  Unary output{Unary::Function::tanh};     ///< of an LSTM's cell state
  /// Bounds the magnitude of what `gate` and `candidate` are applied to.
  std::optional<float> clip{};
  bool operator==(const Recurrent&) const = default;
};

// Resampling --------------------------------------------------------------------------------------

/// x -> x resampled along its last axes, as ONNX's Resize. Each list ends at the last axis, and an
/// axis that keeps its size, scale and region is left alone. Nearest copies elements of any type.
/// The other modes take all but bool; integers round to nearest, ties to even, and saturate.
struct Resize {
  enum class Mode : uint8_t { nearest, linear, cubic };
  /// Where output i of m lies among n inputs.
  enum class Coordinates : uint8_t {
    half_pixel,            ///< (i + 0.5) / scale - 0.5
    half_pixel_symmetric,  ///< the same, but moved so that the centres of the two meet
    pytorch_half_pixel,    ///< as half_pixel, but 0 if m is 1
    tf_half_pixel,         ///< (i + 0.5) / scale
    asymmetric,            ///< i / scale
    align_corners,         ///< i * (n - 1) / (m - 1), or 0 if m is 1
    crop,                  ///< evenly from the start of a region to its end, or midway if m is 1
  };
  enum class Rounding : uint8_t { half_down, half_up, down, up };
  /// 0 is the first input, and 1 the last. It may reach beyond them, or run backwards.
  struct Region {
    double start = 0;
    double end = 1;
    bool operator==(const Region&) const = default;
  };
  /// Give either or both. The size defaults to floor(n * scale), and the scale to m / n. A scale
  /// stands for the simplest fraction that rounds to it, so that 1.0F / 3 takes every third input.
  Dims size{};
  std::vector<float> scale{};
  Mode mode = Mode::nearest;
  Coordinates coordinates = Coordinates::half_pixel;
  /// How the nearest mode turns a position into an index.
  Rounding rounding = Rounding::half_down;
  /// Widens the linear or cubic filter by 1 / scale, along the axes that shrink.
  bool antialias = false;
  /// Gives no weight to what lies beyond an edge, which otherwise repeats the edge.
  bool exclude_outside = false;
  /// The cubic filter's slope at 1: PyTorch and OpenCV have -0.75, and Pillow has -0.5.
  double cubic_coefficient = -0.75;
  /// For the crop coordinates: by default the whole of each axis.
  std::vector<Region> regions{};
  /// For the crop coordinates, the outputs beyond the input: by default zero, or the zero point.
  std::optional<Scalar> outside_value{};
  bool operator==(const Resize&) const = default;
};

/// x[N,C,...], grid[N,...,axes] -> [N,C,...]: x at the points of the grid, over 1 to 3 axes. A
/// point lists its coordinates from the last axis to the first, and each runs from -1 to 1 across
/// x.
struct GridSample {
  /// What lies beyond an edge.
  enum class Border : uint8_t { zeros, edge, reflect };

  Resize::Mode mode = Resize::Mode::linear;
  Border border = Border::zeros;
  /// Whether -1 and 1 are the centres of the outermost elements, and not their outer edges.
  bool align_corners = false;
  bool operator==(const GridSample&) const = default;
};

// Detection ---------------------------------------------------------------------------------------

/// x[N,C,H,W], boxes[R,4], images[R] -> [R,C,size.height,size.width], as ONNX's RoiAlign. A box is
/// (left, top, right, bottom), in the image with that integer index. One out of range throws in
/// run.
struct RoiAlign {
  Pool2d::Function function = Pool2d::Function::average;
  Size2d size{};
  /// The samples along each side of a cell. With 0, there is one for each pixel of it.
  int64_t samples = 0;
  /// From the boxes' coordinates to those of x.
  float scale = 1;
  /// Moves the boxes back by half a pixel. Otherwise they are made at least a pixel wide and high.
  bool half_pixel = true;
  bool operator==(const RoiAlign&) const = default;
};

/// x[N,C,H,W], float32 boxes[R,4], images[R] -> float32 [R,C,size.height,size.width], as
/// TensorFlow's crop_and_resize. x has numbers of any type, and the images are as for RoiAlign. A
/// box is (top, left, bottom, right), where 0 and 1 are the centres of the outermost pixels. Its
/// samples run evenly from edge to edge, backwards if need be, and a sole one lies midway.
struct CropAndResize {
  Size2d size{};
  /// Nearest, whose ties go up, or linear.
  Resize::Mode mode = Resize::Mode::linear;
  /// For the samples beyond the image, and those whose place is not finite.
  float outside_value = 0;
  bool operator==(const CropAndResize&) const = default;
};

/// boxes[N,B,4], scores[N,classes,B] -> the int64 indices [N,classes,min(most,B)] of the boxes that
/// are kept, best first, and then -1. A box is two opposite corners (y, x, y, x).
struct NonMaxSuppression {
  int64_t most = INT64_MAX;
  /// A box goes if its intersection over union with a better one that is kept exceeds this.
  float overlap = 0.5F;
  /// A box must score more than this.
  std::optional<float> score{};
  bool operator==(const NonMaxSuppression&) const = default;
};

/// x -> one int64: how many elements are not zero. NaN is not zero.
struct CountNonZero {
  bool operator==(const CountNonZero&) const = default;
};

/// x -> the int64 indices [rank,count] of the first `count` elements that are not zero, in
/// row-major order. If there are fewer, the rest are -1.
struct NonZeroIndices {
  int64_t count = 0;
  bool operator==(const NonZeroIndices&) const = default;
};

// Quantised arithmetic ----------------------------------------------------------------------------
// The results are the same bits on every device. docs/quantization.md has the formulas.

/// float32 x -> x as quantised 8- or 16-bit integers. NaN becomes the zero point.
struct Quantize {
  DType type = DType::u8;
  Quantization quantization{};
  bool operator==(const Quantize&) const = default;
};

/// Quantised x, [scales] -> the float32 numbers that x stands for, times float32 scales that
/// broadcast to it.
struct Dequantize {
  bool operator==(const Dequantize&) const = default;
};

/// codes, scales, zero_points -> float32 scale * (code - zero_point), with one scale and one zero
/// point for each block of codes along an axis.
///
/// The codes are uint8 or int8, with no quantisation. With 4 bits, a byte holds two of that
/// signedness, low half first, so the output's last axis is twice as long as theirs. The scales are
/// float32, float16 or bfloat16, and have the output's shape with the number of blocks along the
/// axis. So do the zero points, which are floats, or are stored as the codes are. Either may also
/// be one plain number with no axes.
struct DequantizeBlocks {
  int axis = -1;
  int64_t block_size = 32;  ///< the last block may be shorter
  int bits = 8;             ///< or 4
  bool operator==(const DequantizeBlocks&) const = default;
};

/// A product with a matrix of quantised weights, which stay that narrow in memory:
///
///   float32 a[...,K], codes, scales, zero_points, [float32 bias[N]] -> float32 [...,N]
///
/// The blocks lie along the depth, so the weights are [K,N] or [N,K] as that axis is 0 or 1. They
/// may be deeper than K, and the rest is then ignored. It is fast if the weights are constants, and
/// are one block deep or have blocks of a multiple of 8.
struct BlockMatMul {
  enum class Input : uint8_t {
    exact,
    /// The device may round each block of a to 8 bits, with a scale of its own.
    blocks,
    /// All of a is quantised as by ONNX's DynamicQuantizeLinear, and the integer sums are exact.
    /// The weights must be one block of at most 32,768 bytes, with integer zero points.
    dynamic,
  };
  DequantizeBlocks weights{};
  Input input = Input::exact;
  Unary activation{};
  bool operator==(const BlockMatMul&) const = default;
};

/// 8-bit x, table[256] -> the table's 8-bit elements, with its quantisation. The table begins at
/// the lowest value of x's type. It applies any function to a quantised tensor.
struct Lookup {
  bool operator==(const Lookup&) const = default;
};

/// An operator on quantised 8-bit inputs, each with a type and a quantisation of its own:
///
///   Conv2d, Deconv2d, MatMul   x, weights, [int32 bias[K]], [float32 scales[K]]
///   Binary                     a, b, for add, subtract and multiply
///   Pool2d                     x
///
/// The bias is added to the integer sums, and the scales multiply the weights' own, channel by
/// channel. The activation may be Relu or Clip.
///
/// Conv2d and Deconv2d also take x and weights in int16 fixed point, and then give that. Their sums
/// are exact, and are rounded once. The bias may then be int16 fixed point too, and there are no
/// scales.
template <typename Op>
struct Quantized {
  Op op{};
  /// Of the output: uint8 or int8. The first three operators may also give float32, or the int32
  /// sums themselves, and then ignore `quantization`.
  DType type = DType::u8;
  Quantization quantization{};
  bool operator==(const Quantized&) const = default;
};

template <typename Op>
Quantized(Op, DType = {}, Quantization = {}) -> Quantized<Op>;

// Data movement, for every element type -----------------------------------------------------------

/// x -> x. Give it a view as its output to write into part of a larger tensor. If both are
/// quantised and differ, it requantises: see docs/operators.md for the formula.
struct Copy {
  bool operator==(const Copy&) const = default;
};

/// Nothing -> a tensor like `like`, all of one value: by default zero, or the zero point.
struct Fill {
  TensorInfo like{};
  std::optional<Scalar> value{};
  bool operator==(const Fill&) const = default;
};

/// x -> x with elements added at the ends of axes, or removed where an amount is negative.
struct Pad {
  enum class Mode : uint8_t {
    constant,
    reflect,    ///< c b | a b c | b a
    symmetric,  ///< b a | a b c | c b
    edge,       ///< a a | a b c | c c
    wrap,       ///< b c | a b c | a b
  };
  struct Amount {
    int64_t before = 0;
    int64_t after = 0;
    bool operator==(const Amount&) const = default;
  };
  /// Ends at the last axis. A list longer than the rank first adds leading axes of size 1.
  /// Cropping comes before padding.
  std::vector<Amount> amounts{};
  Mode mode = Mode::constant;
  /// For the constant mode: by default zero, or the zero point.
  std::optional<Scalar> value{};
  bool operator==(const Pad&) const = default;
};

/// One or more inputs -> all of them along `axis`. Quantised inputs are requantised to the output's
/// quantisation, which is that of the first input unless the caller describes the output.
struct Concat {
  int axis = 0;
  bool operator==(const Concat&) const = default;
};

/// x, indices -> x's slices along `axis`, as NumPy's take. An index out of range throws in run.
struct Gather {
  int axis = 0;
  bool operator==(const Gather&) const = default;
};

/// x, indices -> the shape of the indices, as NumPy's take_along_axis. They have x's rank, and may
/// be smaller than x along the other axes. An index out of range throws in run.
struct GatherElements {
  int axis = 0;
  bool operator==(const GatherElements&) const = default;
};

/// x, indices, updates -> x with each update put where GatherElements would have taken it from, in
/// row-major order. An index out of range throws in run.
struct ScatterElements {
  int axis = 0;
  /// Add, multiply, min or max: how an update joins what is there. Otherwise it replaces that.
  std::optional<Binary::Function> combine{};
  bool operator==(const ScatterElements&) const = default;
};

// The next five cost nothing in a graph wherever the strides allow it.

/// x -> x with another shape, of which one size may be -1: whatever is left.
struct Reshape {
  Dims shape{};
  bool operator==(const Reshape&) const = default;
};

/// x -> a tensor whose axis i is x's axis `order[i]`.
struct Transpose {
  Dims order{};
  bool operator==(const Transpose&) const = default;
};

/// x -> `start:stop:step` of x along an axis, by the rules of Python.
struct Slice {
  int axis = 0;
  int64_t start = 0;
  int64_t stop = INT64_MAX;
  int64_t step = 1;
  bool operator==(const Slice&) const = default;
};

/// x -> x broadcast against `shape`.
struct Expand {
  Dims shape{};
  bool operator==(const Expand&) const = default;
};

/// x -> the same integers, with another quantisation or with none.
struct Reinterpret {
  std::optional<Quantization> quantization{};
  bool operator==(const Reinterpret&) const = default;
};

// -------------------------------------------------------------------------------------------------

/// Later releases add alternatives.
using OperatorVariant = std::variant<
    Unary, Binary, Where, Cast, Conv2d, Deconv2d, MatMul, WinogradInputTransform,
    WinogradFilterTransform, WinogradOutputTransform, Pool2d, Reduce, Softmax, BatchNorm,
    InstanceNorm, LayerNorm, Copy, Fill, Pad, Concat, Gather, Reshape, Transpose, Slice, Expand,
    Resize, CumulativeSum, TopIndices, GridSample, RoiAlign, NonMaxSuppression, GatherElements,
    ScatterElements, Reinterpret, Quantize, Dequantize, Lookup, Quantized<Conv2d>,
    Quantized<Deconv2d>, Quantized<MatMul>, Quantized<Binary>, Quantized<Pool2d>, vision::Warp,
    vision::NonlinearFilter, vision::Gradient, vision::Polar, vision::MeanAndDeviation,
    vision::Extrema, vision::PyramidDown, vision::OpticalFlow, vision::Preprocess, Recurrent,
    CountNonZero, NonZeroIndices, Attention, RotaryEmbedding, GatedActivation, DequantizeBlocks,
    BlockMatMul, ScaledMultiply, LocalResponseNorm, CropAndResize, vision::ExtremaLocations>;

/// Any operator, for use as a std::variant. What goes through all the alternatives is compiled
/// once, in the library: inline, it would cost each source file seconds, and megabytes of symbols.
struct Operator : OperatorVariant {
  using OperatorVariant::OperatorVariant;
  Operator();
  Operator(const Operator& other);
  Operator(Operator&& other) noexcept;
  Operator& operator=(const Operator& other);
  Operator& operator=(Operator&& other) noexcept;
  ~Operator();

  bool operator==(const Operator& other) const;
};

/// The answer of validate(): true with the outputs, or false with the reason.
struct Validation {
  std::vector<TensorInfo> outputs{};
  std::string error{};

  explicit operator bool() const { return error.empty(); }
};

/// Checks an operator against its inputs and describes its outputs or, if `outputs` are given,
/// checks those. It touches no data and no device, and does not throw.
[[nodiscard]] Validation validate(const Operator& op, const std::vector<TensorInfo>& inputs,
                                  const std::vector<TensorInfo>& outputs = {});

}  // namespace tilewise
#pragma GCC visibility pop
