#pragma once

#include "reference/reference.h"

namespace tilewise::reference {

void compute(const Unary& op, Tensors inputs, const Tensor& output);
void compute(const Binary& op, Tensors inputs, const Tensor& output);
void compute(const ScaledMultiply& op, Tensors inputs, const Tensor& output);
void compute(const Where& op, Tensors inputs, const Tensor& output);
void compute(const Cast& op, Tensors inputs, const Tensor& output);
void compute(const Conv2d& op, Tensors inputs, const Tensor& output);
void compute(const Deconv2d& op, Tensors inputs, const Tensor& output);
void compute(const MatMul& op, Tensors inputs, const Tensor& output);
void compute(const WinogradInputTransform& op, Tensors inputs, const Tensor& output);
void compute(const WinogradFilterTransform& op, Tensors inputs, const Tensor& output);
void compute(const WinogradOutputTransform& op, Tensors inputs, const Tensor& output);
void compute(const Pool2d& op, Tensors inputs, const Tensor& output);
void compute(const Reduce& op, Tensors inputs, const Tensor& output);
void compute(const Softmax& op, Tensors inputs, const Tensor& output);
void compute(const BatchNorm& op, Tensors inputs, const Tensor& output);
void compute(const InstanceNorm& op, Tensors inputs, const Tensor& output);
void compute(const LayerNorm& op, Tensors inputs, const Tensor& output);
void compute(const LocalResponseNorm& op, Tensors inputs, const Tensor& output);
void compute(const Copy& op, Tensors inputs, const Tensor& output);
void compute(const Fill& op, Tensors inputs, const Tensor& output);
void compute(const Pad& op, Tensors inputs, const Tensor& output);
void compute(const Concat& op, Tensors inputs, const Tensor& output);
void compute(const Gather& op, Tensors inputs, const Tensor& output);
void compute(const Reshape& op, Tensors inputs, const Tensor& output);
void compute(const Transpose& op, Tensors inputs, const Tensor& output);
void compute(const Slice& op, Tensors inputs, const Tensor& output);
void compute(const Expand& op, Tensors inputs, const Tensor& output);
void compute(const Resize& op, Tensors inputs, const Tensor& output);
void compute(const CumulativeSum& op, Tensors inputs, const Tensor& output);
void compute(const TopIndices& op, Tensors inputs, const Tensor& output);
void compute(const GridSample& op, Tensors inputs, const Tensor& output);
void compute(const RoiAlign& op, Tensors inputs, const Tensor& output);
void compute(const CropAndResize& op, Tensors inputs, const Tensor& output);
void compute(const NonMaxSuppression& op, Tensors inputs, const Tensor& output);
void compute(const CountNonZero& op, Tensors inputs, const Tensor& output);
void compute(const NonZeroIndices& op, Tensors inputs, const Tensor& output);
void compute(const Recurrent& op, Tensors inputs, const Tensor& output);
void compute(const Attention& op, Tensors inputs, const Tensor& output);
void compute(const RotaryEmbedding& op, Tensors inputs, const Tensor& output);
void compute(const GatedActivation& op, Tensors inputs, const Tensor& output);
void compute(const DequantizeBlocks& op, Tensors inputs, const Tensor& output);
void compute(const BlockMatMul& op, Tensors inputs, const Tensor& output);
void compute(const GatherElements& op, Tensors inputs, const Tensor& output);
void compute(const ScatterElements& op, Tensors inputs, const Tensor& output);
void compute(const Reinterpret& op, Tensors inputs, const Tensor& output);
void compute(const Quantize& op, Tensors inputs, const Tensor& output);
void compute(const Dequantize& op, Tensors inputs, const Tensor& output);
void compute(const Lookup& op, Tensors inputs, const Tensor& output);
void compute(const Quantized<Conv2d>& op, Tensors inputs, const Tensor& output);
void compute(const Quantized<Deconv2d>& op, Tensors inputs, const Tensor& output);
void compute(const Quantized<MatMul>& op, Tensors inputs, const Tensor& output);
void compute(const Quantized<Binary>& op, Tensors inputs, const Tensor& output);
void compute(const Quantized<Pool2d>& op, Tensors inputs, const Tensor& output);
void compute(const vision::Warp& op, Tensors inputs, const Tensor& output);
void compute(const vision::NonlinearFilter& op, Tensors inputs, const Tensor& output);
void compute(const vision::Gradient& op, Tensors inputs, const Tensor& output);
void compute(const vision::Polar& op, Tensors inputs, const Tensor& output);
void compute(const vision::MeanAndDeviation& op, Tensors inputs, const Tensor& output);
void compute(const vision::Extrema& op, Tensors inputs, const Tensor& output);
void compute(const vision::ExtremaLocations& op, Tensors inputs, const Tensor& output);
void compute(const vision::PyramidDown& op, Tensors inputs, const Tensor& output);
void compute(const vision::OpticalFlow& op, Tensors inputs, const Tensor& output);
void compute(const vision::Preprocess& op, Tensors inputs, const Tensor& output);

}  // namespace tilewise::reference
