#pragma once

#include "cpu/conv/conv_offer.h"

namespace tilewise::cpu {

/// For a Deconv2d whose kernel is as large as its stride, on tensors whose rows are contiguous
/// (NCHW). `rival_cost` is that of the channels-last GEMM.
std::optional<Offer> planar_deconv_offer(const Machine& machine, const Deconv2d& op,
                                         const Request& request, double rival_cost);

}  // namespace tilewise::cpu
