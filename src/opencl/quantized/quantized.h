// The numbers of quantised arithmetic, as the kernels take them.
#pragma once

#include "opencl/offers.h"
#include "opencl/quantized/quantized_parameters.h"
#include "ops/quantized.h"

namespace tilewise::opencl {

inline abi::Bytes signed_bytes(const TensorInfo& info) {
  const int zero = info.quantization->zero_point;
  return info.type == DType::u8 ? abi::Bytes{0x80808080, zero - 128} : abi::Bytes{0, zero};
}

/// For a quantised convolution and the quantised Add after it, as one launch with the same bits: a
/// variant for each tile of the GEMM, at the convolution's own cost.
Offers residual_product_offers(const Gpu& gpu, std::span<const Request> requests);

inline abi::Store argument(const Store& store) {
  return {argument(store.type), store.zero, store.low, store.high};
}

}  // namespace tilewise::opencl
