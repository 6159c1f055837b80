// What validate() does, for callers inside the library: it throws, and the message does not name
// the operator, because the caller knows a better name for it.
#pragma once

#include <tilewise/operators.h>

#include <span>
#include <vector>

namespace tilewise {

using Infos = std::span<const TensorInfo>;

/// The outputs, row-major, or the caller's `own` with their strides filled in. The inputs must have
/// been through with_strides().
std::vector<TensorInfo> infer(const Operator& op, Infos inputs, Infos own = {});

/// The same for the only output, with no allocation.
TensorInfo inferred_output(const Operator& op, Infos inputs);

void expect_writable(const TensorInfo& output);

// The output of each operator. Its strides mean nothing.
TensorInfo output_of(const Unary& op, Infos inputs);
TensorInfo output_of(const Binary& op, Infos inputs);
TensorInfo output_of(const ScaledMultiply& op, Infos inputs);
TensorInfo output_of(const Where& op, Infos inputs);
TensorInfo output_of(const Cast& op, Infos inputs);
TensorInfo output_of(const Conv2d& op, Infos inputs);
TensorInfo output_of(const Deconv2d& op, Infos inputs);
TensorInfo output_of(const MatMul& op, Infos inputs);
TensorInfo output_of(const WinogradInputTransform& op, Infos inputs);
TensorInfo output_of(const WinogradFilterTransform& op, Infos inputs);
TensorInfo output_of(const WinogradOutputTransform& op, Infos inputs);
TensorInfo output_of(const Pool2d& op, Infos inputs);
TensorInfo output_of(const Reduce& op, Infos inputs);
TensorInfo output_of(const Softmax& op, Infos inputs);
TensorInfo output_of(const BatchNorm& op, Infos inputs);
TensorInfo output_of(const InstanceNorm& op, Infos inputs);
TensorInfo output_of(const LayerNorm& op, Infos inputs);
TensorInfo output_of(const LocalResponseNorm& op, Infos inputs);
TensorInfo output_of(const Copy& op, Infos inputs);
TensorInfo output_of(const Fill& op, Infos inputs);
TensorInfo output_of(const Pad& op, Infos inputs);
TensorInfo output_of(const Concat& op, Infos inputs);
TensorInfo output_of(const Gather& op, Infos inputs);
TensorInfo output_of(const Reshape& op, Infos inputs);
TensorInfo output_of(const Transpose& op, Infos inputs);
TensorInfo output_of(const Slice& op, Infos inputs);
TensorInfo output_of(const Expand& op, Infos inputs);
TensorInfo output_of(const Resize& op, Infos inputs);
TensorInfo output_of(const CumulativeSum& op, Infos inputs);
TensorInfo output_of(const TopIndices& op, Infos inputs);
TensorInfo output_of(const GridSample& op, Infos inputs);
TensorInfo output_of(const RoiAlign& op, Infos inputs);
TensorInfo output_of(const CropAndResize& op, Infos inputs);
TensorInfo output_of(const NonMaxSuppression& op, Infos inputs);
TensorInfo output_of(const CountNonZero& op, Infos inputs);
TensorInfo output_of(const NonZeroIndices& op, Infos inputs);
TensorInfo output_of(const Recurrent& op, Infos inputs);
TensorInfo output_of(const Attention& op, Infos inputs);
TensorInfo output_of(const RotaryEmbedding& op, Infos inputs);
TensorInfo output_of(const GatedActivation& op, Infos inputs);
TensorInfo output_of(const DequantizeBlocks& op, Infos inputs);
TensorInfo output_of(const BlockMatMul& op, Infos inputs);
TensorInfo output_of(const GatherElements& op, Infos inputs);
TensorInfo output_of(const ScatterElements& op, Infos inputs);
TensorInfo output_of(const Reinterpret& op, Infos inputs);
TensorInfo output_of(const Quantize& op, Infos inputs);
TensorInfo output_of(const Dequantize& op, Infos inputs);
TensorInfo output_of(const Lookup& op, Infos inputs);
TensorInfo output_of(const Quantized<Conv2d>& op, Infos inputs);
TensorInfo output_of(const Quantized<Deconv2d>& op, Infos inputs);
TensorInfo output_of(const Quantized<MatMul>& op, Infos inputs);
TensorInfo output_of(const Quantized<Binary>& op, Infos inputs);
TensorInfo output_of(const Quantized<Pool2d>& op, Infos inputs);
TensorInfo output_of(const vision::Warp& op, Infos inputs);
TensorInfo output_of(const vision::NonlinearFilter& op, Infos inputs);
TensorInfo output_of(const vision::Gradient& op, Infos inputs);
TensorInfo output_of(const vision::Polar& op, Infos inputs);
TensorInfo output_of(const vision::MeanAndDeviation& op, Infos inputs);
TensorInfo output_of(const vision::Extrema& op, Infos inputs);
TensorInfo output_of(const vision::ExtremaLocations& op, Infos inputs);
TensorInfo output_of(const vision::PyramidDown& op, Infos inputs);
TensorInfo output_of(const vision::OpticalFlow& op, Infos inputs);
TensorInfo output_of(const vision::Preprocess& op, Infos inputs);

// The checks that they share.
void expect_count(Infos inputs, size_t fewest, size_t most);
/// All inputs have one type, and are not quantised.
void expect_one_plain_type(Infos inputs);
/// The same, and it is a floating-point type.
void expect_floats(Infos inputs);
/// `form` spells the axes out for the message, as "[N,C,H,W]".
void expect_rank(const TensorInfo& info, int rank, const char* role, const char* form);
/// If there is an input at that index, it has that shape.
void expect_shape(Infos inputs, size_t index, const Dims& shape, const char* role);
/// They are int32 or int64.
void expect_indices(const TensorInfo& info, const char* role);
void expect_defined(const Unary& function, DType type);

}  // namespace tilewise
