// What Conv2d, Deconv2d and MatMul all come down to: a batch of like convolutions, each in one or
// more parts.
#pragma once

#include "opencl/conv/convolution_parameters.h"
#include "opencl/offers.h"
#include "ops/phases.h"

namespace tilewise::opencl {

/// A phase of a deconvolution, or all of anything else.
struct Part {
  Phase y{};
  Phase x{};
  /// Where its weights lie before they are packed, by tap and then by input channel.
  int64_t first_weight = 0;
  Loops weight_rows{};
};

/// The GEMM's main loops. All but the first are for tensor cores, and the last two need Hopper's.
enum class Engine : uint8_t { portable, halves, split, warpgroup_halves, warpgroup_split };

constexpr bool splits_floats(Engine engine) {
  return engine == Engine::split || engine == Engine::warpgroup_split;
}
constexpr bool takes_halves(Engine engine) {
  return engine == Engine::halves || engine == Engine::warpgroup_halves;
}
constexpr bool uses_warpgroups(Engine engine) { return engine >= Engine::warpgroup_halves; }

struct Convolution {
  int64_t images = 1;
  int64_t channels = 0;  ///< of the input, in one of the batch
  int64_t columns = 0;   ///< the output's channels, likewise
  Size2d output_size{};
  std::vector<Part> parts{};  ///< the first has the most outputs
  /// The groups of a convolution, or the matrices of a MatMul. Its tensors are abi::of_input and so
  /// on.
  Loops batches{};
  int64_t weight_column_stride = 0;
  bool has_constant_weights = false;
  bool allows_split_products = false;
  bool allows_half_sums = false;  ///< of a few products at a time
  abi::Strides input_strides{};
  abi::Strides output_strides{};
  abi::Strides residual_strides{};
  Unary activation{};
  std::optional<abi::RowNorm> norm{};  ///< only for Engine::warpgroup_halves, with no splits
  /// Only the largest of each 2 × 2 outputs is stored: on tensor cores, with no splits.
  bool pools = false;
  DType input_type = DType::f32;
  DType output_type = DType::f32;
  Slot input = Slot::input(0);
  Slot output = Slot::output();
  Slot bias{};
  Slot residual{};

  int64_t rows_of(const Part& part) const {
    return images * part.y.window.output * part.x.window.output;
  }
  int64_t depth_of(const Part& part) const {
    return channels * part.y.window.kernel * part.x.window.kernel;
  }
  /// Of all parts, each rounded up to a multiple of `step`.
  int64_t packed_depth(int64_t step) const {
    int64_t depth = 0;
    for (const Part& part : parts) depth += round_up(depth_of(part), step);
    return depth;
  }
  int64_t output_elements() const {
    return count_of(batches) * images * output_size.height * output_size.width * columns;
  }
  /// The type that the GEMM keeps its weights in. With float16, it may round its input too.
  DType factor_type() const { return input_type == DType::f16 ? input_type : output_type; }
  abi::Epilogue epilogue() const {
    return {static_cast<bool>(bias), static_cast<bool>(residual), argument(activation)};
  }
};

/// Whether each `width` channels of a pixel are an aligned vector, if the first of all are.
bool input_has_vectors(const Convolution& conv, int width);
/// The same for four channels of the output, and of the residual.
bool output_has_quads(const Convolution& conv);

/// The same for an [N,C,H,W] tensor of float16 or float32.
bool is_in_channel_quads(const TensorInfo& image);

bool has_depthwise_kernel(const Convolution& conv);
/// As in the GEMM on tensor cores, an output of float16 has no use for an activation's last digits.
/// Only NVIDIA says how exact its native functions are.
KernelSpec with_quick_activations(const Gpu& gpu, KernelSpec spec, DType output);

/// A part of one tap, over that many rows and columns of pixels.
Part pointwise(int64_t height, int64_t width);

/// Nothing for another operator, or if the device cannot hold or index it. Otherwise the GEMM
/// applies.
std::optional<Convolution> convolution_of(const Gpu& gpu, const Request& request);

/// The same for a request that has been made an offer.
inline Convolution convolution_of(const Launches& launches, const Request& request) {
  return convolution_of(launches.gpu(), request).value();
}

/// What the kernels take of it. The table is needed only if there are several parts.
struct ConvArguments {
  abi::Convolution conv;
  Slot parts;
};

/// The packed weights have `weight_stride` columns, and each part's rows are rounded up to a
/// multiple of `depth_step`.
ConvArguments arguments_of(const Launches& launches, const Convolution& conv, int64_t weight_stride,
                           int64_t depth_step);

/// The layouts of every algorithm, given the axes that have the channels. It has no name yet.
Algorithm product_layouts(const Request& request, int input_axis, int output_axis);

// What the steps of a joint offer cost on their own:

/// A Conv2d or a MatMul that has a convolution_of().
double least_cost(const Gpu& gpu, const Request& request);
/// A step that passes over that tensor. Its launch takes the host as long again as the device.
double cost_of_pass(const Gpu& gpu, const TensorInfo& tensor);

// Each adds the offers of its algorithms that apply. `layouts` has no name yet.
void offer_gemm(const Gpu& gpu, const Convolution& conv, Algorithm layouts, Offers& offers);
void offer_direct(const Gpu& gpu, const Convolution& conv, Algorithm layouts, Offers& offers);
void offer_depthwise(const Gpu& gpu, const Convolution& conv, Algorithm layouts, Offers& offers);
void offer_winograd(const Gpu& gpu, const Convolution& conv, Algorithm layouts, Offers& offers);

}  // namespace tilewise::opencl
