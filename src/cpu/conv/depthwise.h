#pragma once

#include "cpu/conv/algorithm.h"

namespace tilewise::cpu {

/// Whether there is a depthwise kernel for it that takes tensors of float16.
bool has_f16_depthwise(const Machine& machine, const ConvShape& conv);

/// A depthwise convolution, or one of narrow groups, an output row at a time. It computes in
/// float16 if some tensor has that type.
class DepthwiseRows {
 public:
  DepthwiseRows(const Machine& machine, const Convolution& conv, const ConvWeights& weights,
                WeightCache& cache, WorkspaceLayout& workspace);

  int64_t packed_bytes() const {
    return size_of(weight_type_) * conv_.taps() * conv_.group_inputs * padded_channels_;
  }

  struct Row {
    int64_t y = 0;
    /// Where a row of the input begins. It is asked for those that this one needs, in order.
    FunctionRef<const float*(int64_t)> input;
    const float* bias = nullptr;
    Pixels<const float> residual{};
    Pixels<float> output{};
  };
  void run(const Row& row, std::byte* workspace, int worker) const;

 private:
  DType weight_type_;
  int64_t lanes_;
  void (*kernel_)(const DepthwiseRow&);
  Convolution conv_;
  int64_t padded_channels_;
  WeightCache::Packed packed_;
  Scratch<const float*> input_rows_;
};

}  // namespace tilewise::cpu
