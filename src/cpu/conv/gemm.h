// What the convolutions that run as a GEMM share: a row for each output pixel.
#pragma once

#include "cpu/conv/algorithm.h"
#include "cpu/gemm/blocked_gemm.h"

namespace tilewise::cpu {

/// The panels of each group, one group after another.
struct GemmWeights {
  GemmWeights(const Machine& machine, const ConvWeights& weights, WeightCache& cache,
              const GemmKernel& kernel);

  int64_t floats;
  WeightCache::Packed panels;
};

/// Convolutions that differ only in their weights, pads and starts, as one batch of indirect GEMMs.
/// The threads share out the tasks of all, and wait for one another only once.
ConvRoutine configure_batch(const Machine& machine, const GemmKernel& kernel,
                            std::span<const ConvPart> parts, WeightCache& cache);

/// The indirect GEMM, for output pixels that are chosen as it runs.
class SparseConvolution {
 public:
  /// It is blocked for lists of up to `most_pixels`.
  SparseConvolution(const Machine& machine, const Convolution& conv, const ConvWeights& weights,
                    WeightCache& cache, int64_t most_pixels, WorkspaceLayout& workspace);

  /// Computes the channels of one group, for one pixel or more.
  void run(const ConvData& data, int64_t group, std::span<const OutputPixel> pixels) const;

 private:
  Convolution conv_;
  GemmWeights weights_;
  BlockedGemm gemm_;
  std::vector<float> zeros_;
};

/// Whether it is a plain product of pixels and weights, with too many outputs for dot products.
bool is_pointwise(const ConvShape& conv);

/// As float_gemm_kernels().
GemmKernels conv_gemm_kernels(const Machine& machine, const ConvShape& conv);
/// The kernel that such a convolution gets on its own. A step that includes it must take the same,
/// since whether steps are joined depends on the number of threads, and the bits may not.
const GemmKernel& pointwise_kernel(const Machine& machine, const ConvShape& conv);

/// `count` pixels of one output row, which are a block's from `row` on.
struct PixelRun {
  int64_t image;
  int64_t y;
  int64_t x;
  int64_t count;
  int64_t row;
};

void for_each_pixel_run(const ConvShape& conv, const GemmBlock& block,
                        FunctionRef<void(const PixelRun&)> visit);

/// Fills that part of the block's tables of the output and the residual.
void locate_outputs(const Convolution& conv, const ConvData& data, const PixelRun& run,
                    GemmBlock& block);

}  // namespace tilewise::cpu
