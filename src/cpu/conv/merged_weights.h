#pragma once

#include "cpu/conv/algorithm.h"

namespace tilewise::cpu {

/// The weights of a convolution that has several channels for each output channel of another.
class MergedWeights {
 public:
  /// `view` has the elements of the weights of `shape`, in their order. The last of its axes that
  /// become output channels is the one that `scale` is for.
  MergedWeights(const Tensor& view, std::span<const float> scale, const ConvShape& shape,
                WeightCache& cache);

  ConvWeights weights() const { return {tensor_, scale_}; }

  /// The same routine, which also keeps the merged weights alive, since the cache knows their
  /// packed form by their address.
  ConvRoutine kept_by(ConvRoutine routine) const;

 private:
  Tensor tensor_;
  std::vector<float> scale_;
};

}  // namespace tilewise::cpu
