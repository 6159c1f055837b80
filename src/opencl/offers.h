// The OpenCL implementations of each operator.
#pragma once

#include "opencl/arguments.h"
#include "opencl/elementwise/elementwise_parameters.h"
#include "opencl/launches.h"

namespace tilewise::opencl {

/// The stages of the elementwise kernel, but for the first.
inline constexpr size_t most_links = abi::max_stages - 1;

// These are asked only about tensors of float16 and float32, in any mixture, none of which is
// empty. One may be too large to index, but is then cut down before an offer is configured.
Offers offers(const Gpu& gpu, const Unary& op, const Request& request);
Offers offers(const Gpu& gpu, const Binary& op, const Request& request);
Offers offers(const Gpu& gpu, const Conv2d& op, const Request& request);
Offers offers(const Gpu& gpu, const Deconv2d& op, const Request& request);
Offers offers(const Gpu& gpu, const MatMul& op, const Request& request);
Offers offers(const Gpu& gpu, const WinogradInputTransform& op, const Request& request);
Offers offers(const Gpu& gpu, const WinogradFilterTransform& op, const Request& request);
Offers offers(const Gpu& gpu, const WinogradOutputTransform& op, const Request& request);
Offers offers(const Gpu& gpu, const Pool2d& op, const Request& request);
Offers offers(const Gpu& gpu, const Reduce& op, const Request& request);
Offers offers(const Gpu& gpu, const Softmax& op, const Request& request);
Offers offers(const Gpu& gpu, const BatchNorm& op, const Request& request);
Offers offers(const Gpu& gpu, const InstanceNorm& op, const Request& request);
Offers offers(const Gpu& gpu, const LocalResponseNorm& op, const Request& request);
Offers offers(const Gpu& gpu, const LayerNorm& op, const Request& request);
Offers offers(const Gpu& gpu, const Resize& op, const Request& request);
Offers offers(const Gpu& gpu, const GridSample& op, const Request& request);
Offers offers(const Gpu& gpu, const RotaryEmbedding& op, const Request& request);
/// Its mask and its key counts may have other types.
Offers offers(const Gpu& gpu, const Attention& op, const Request& request);

// These are asked about any other types, and likewise not about empty tensors.
Offers typed_offers(const Gpu& gpu, const Unary& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const Binary& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const ScaledMultiply& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const Where& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const Cast& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const TopIndices& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const NonMaxSuppression& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const CountNonZero& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const NonZeroIndices& op, const Request& request);
/// Its indices and updates may be empty.
Offers typed_offers(const Gpu& gpu, const ScatterElements& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const Gather& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const GatherElements& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const Recurrent& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const RoiAlign& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const CropAndResize& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const Quantize& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const Dequantize& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const DequantizeBlocks& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const Lookup& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const Quantized<Conv2d>& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const Quantized<Deconv2d>& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const Quantized<MatMul>& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const Quantized<Binary>& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const Quantized<Pool2d>& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const vision::Warp& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const vision::NonlinearFilter& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const vision::Gradient& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const vision::Polar& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const vision::MeanAndDeviation& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const vision::Extrema& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const vision::ExtremaLocations& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const vision::PyramidDown& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const vision::OpticalFlow& op, const Request& request);
Offers typed_offers(const Gpu& gpu, const vision::Preprocess& op, const Request& request);

/// For a Quantized<Conv2d> or Quantized<Deconv2d> of int16.
Offers fixed_point_convolution_offers(const Gpu& gpu, const Request& request);

/// For the operators that only move data, of any type. It has none for the others.
Offers movement_offers(const Gpu& gpu, const Request& request);
Offers concat_offers(const Gpu& gpu, const Request& request);
Offers pad_offers(const Gpu& gpu, const Request& request);

/// An algorithm's name, and the strides that it accepts.
struct Algorithm {
  std::string name;
  Layouts inputs{};
  Layout output{};
};

using Build = std::function<void(Launches&, const Request&, WeightCache&)>;

Offer make_offer(const Gpu& gpu, const Algorithm& algorithm, std::string variant, double cost,
                 Build build, int64_t group_size = abi::max_group_size);

using SimpleBuild = void (*)(Launches&, const Request&);

/// For an algorithm that packs no weights: a variant for each size of work-group.
void add_offers(const Gpu& gpu, const Algorithm& algorithm, double cost, SimpleBuild build,
                Offers& offers);
/// The same, where it has no rival.
Offers sole_offer(const Gpu& gpu, const Algorithm& algorithm, SimpleBuild build);

}  // namespace tilewise::opencl
