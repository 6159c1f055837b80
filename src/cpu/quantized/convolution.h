// The algorithms of quantised convolution. A Conv2d is one IntegerConvolution, and a Deconv2d is
// one for each phase of its output.
#pragma once

#include "backend/backend.h"
#include "core/strides.h"
#include "cpu/conv/algorithm.h"

namespace tilewise::cpu {

struct IntegerConvolution : ConvShape {
  ImageStrides input{};
  ImageStrides output{};     ///< in bytes
  int64_t output_start = 0;  ///< likewise
  View weights{};            ///< as [groups, outputs, inputs, kh, kw]
  Unary activation{};
};

double unfolded_cost(const Machine& machine, const GemmKernel& kernel, const ConvShape& shape);
Routine configure_unfolded(const Machine& machine, const GemmKernel& kernel,
                           const IntegerConvolution& conv, const Request& request,
                           WeightCache& cache);

// These two need constant weights, and have no cost where they do not apply.

std::optional<double> integer_winograd_cost(const Machine& machine, const ConvShape& shape);
Routine configure_integer_winograd(const Machine& machine, const IntegerConvolution& conv,
                                   const Request& request, WeightCache& cache);

std::optional<double> integer_depthwise_cost(const Machine& machine, const ConvShape& shape);
Routine configure_integer_depthwise(const Machine& machine, const IntegerConvolution& conv,
                                    const Request& request, WeightCache& cache);

}  // namespace tilewise::cpu
