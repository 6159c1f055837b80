// The CPU's implementations of each operator.
#pragma once

#include "backend/backend.h"
#include "cpu/machine.h"

namespace tilewise::cpu {

// These are asked only about float32 tensors, none of which is empty.
Offers offers(const Machine& machine, const Unary& op, const Request& request);
Offers offers(const Machine& machine, const Binary& op, const Request& request);
Offers offers(const Machine& machine, const Conv2d& op, const Request& request);
Offers offers(const Machine& machine, const Deconv2d& op, const Request& request);
Offers offers(const Machine& machine, const MatMul& op, const Request& request);
Offers offers(const Machine& machine, const WinogradInputTransform& op, const Request& request);
Offers offers(const Machine& machine, const WinogradFilterTransform& op, const Request& request);
Offers offers(const Machine& machine, const WinogradOutputTransform& op, const Request& request);
Offers offers(const Machine& machine, const Pool2d& op, const Request& request);
Offers offers(const Machine& machine, const Reduce& op, const Request& request);
Offers offers(const Machine& machine, const Softmax& op, const Request& request);
Offers offers(const Machine& machine, const BatchNorm& op, const Request& request);
Offers offers(const Machine& machine, const InstanceNorm& op, const Request& request);
Offers offers(const Machine& machine, const LocalResponseNorm& op, const Request& request);
Offers offers(const Machine& machine, const LayerNorm& op, const Request& request);
Offers offers(const Machine& machine, const RotaryEmbedding& op, const Request& request);
Offers offers(const Machine& machine, const GatedActivation& op, const Request& request);
Offers offers(const Machine& machine, const NonMaxSuppression& op, const Request& request);
Offers offers(const Machine& machine, const GridSample& op, const Request& request);

// These are asked about tensors of any type, where the ones above have nothing. They fuse nothing.
Offers typed_offers(const Machine& machine, const Unary& op, const Request& request);
Offers typed_offers(const Machine& machine, const Binary& op, const Request& request);
Offers typed_offers(const Machine& machine, const ScaledMultiply& op, const Request& request);
Offers typed_offers(const Machine& machine, const Where& op, const Request& request);
Offers typed_offers(const Machine& machine, const Cast& op, const Request& request);
Offers typed_offers(const Machine& machine, const MatMul& op, const Request& request);
Offers typed_offers(const Machine& machine, const Reduce& op, const Request& request);
Offers typed_offers(const Machine& machine, const CumulativeSum& op, const Request& request);
Offers typed_offers(const Machine& machine, const TopIndices& op, const Request& request);
Offers typed_offers(const Machine& machine, const Resize& op, const Request& request);
Offers typed_offers(const Machine& machine, const Gather& op, const Request& request);
Offers typed_offers(const Machine& machine, const GatherElements& op, const Request& request);
Offers typed_offers(const Machine& machine, const ScatterElements& op, const Request& request);
Offers typed_offers(const Machine& machine, const CountNonZero& op, const Request& request);
Offers typed_offers(const Machine& machine, const NonZeroIndices& op, const Request& request);
Offers typed_offers(const Machine& machine, const Recurrent& op, const Request& request);
Offers typed_offers(const Machine& machine, const Attention& op, const Request& request);
Offers typed_offers(const Machine& machine, const DequantizeBlocks& op, const Request& request);
Offers typed_offers(const Machine& machine, const RoiAlign& op, const Request& request);
Offers typed_offers(const Machine& machine, const CropAndResize& op, const Request& request);
Offers typed_offers(const Machine& machine, const Quantize& op, const Request& request);
Offers typed_offers(const Machine& machine, const Dequantize& op, const Request& request);
Offers typed_offers(const Machine& machine, const Lookup& op, const Request& request);
Offers typed_offers(const Machine& machine, const Quantized<Conv2d>& op, const Request& request);
Offers typed_offers(const Machine& machine, const Quantized<Deconv2d>& op, const Request& request);
Offers typed_offers(const Machine& machine, const Quantized<MatMul>& op, const Request& request);
Offers typed_offers(const Machine& machine, const Quantized<Binary>& op, const Request& request);
Offers typed_offers(const Machine& machine, const Quantized<Pool2d>& op, const Request& request);
Offers typed_offers(const Machine& machine, const vision::Warp& op, const Request& request);
Offers typed_offers(const Machine& machine, const vision::NonlinearFilter& op,
                    const Request& request);
Offers typed_offers(const Machine& machine, const vision::Gradient& op, const Request& request);
Offers typed_offers(const Machine& machine, const vision::Polar& op, const Request& request);
Offers typed_offers(const Machine& machine, const vision::MeanAndDeviation& op,
                    const Request& request);
Offers typed_offers(const Machine& machine, const vision::Extrema& op, const Request& request);
Offers typed_offers(const Machine& machine, const vision::ExtremaLocations& op,
                    const Request& request);
Offers typed_offers(const Machine& machine, const vision::PyramidDown& op, const Request& request);
Offers typed_offers(const Machine& machine, const vision::OpticalFlow& op, const Request& request);
Offers typed_offers(const Machine& machine, const vision::Preprocess& op, const Request& request);

/// For a Pool2d with a tensor of float16. See half_storage.h.
Offers f16_pool_offers(const Machine& machine);

/// For the products that have NarrowWeights. It has none for other requests.
Offers narrow_offers(const Machine& machine, const Request& request);

/// For a Quantized<Conv2d> or Quantized<Deconv2d> of int16.
Offers fixed_point_convolution_offers(const Machine& machine, const Request& request);

/// For the operators that only move data, of any type. It has none for the others.
Offers movement_offers(const Machine& machine, const Request& request);

/// An offer that needs no packed weights, and has no rival to be compared with.
inline Offers sole_offer(const Machine& machine, std::string algorithm, Layouts inputs,
                         Layout output, Routine (*configure)(const Machine&, const Request&)) {
  return {{std::move(algorithm), std::move(inputs), output,
           [&machine, configure](const Request& request, WeightCache&) {
             return configure(machine, request);
           }}};
}

/// The routine of a class that is made from a request, and has `tasks()` for `run(call, task,
/// worker)`.
template <typename Work>
Routine routine_of_tasks(const Machine& machine, const Request& request) {
  WorkspaceLayout workspace;
  const auto work = std::make_shared<const Work>(machine, request, workspace);
  const auto run = [work, &machine](const Call& call) {
    machine.pool.parallel_for(work->tasks(),
                              [&](int64_t task, int worker) { work->run(call, task, worker); });
  };
  return {run, workspace.bytes()};
}

}  // namespace tilewise::cpu
